// An entry of the log in which kernels leave their faults (inject/kernels/shadow/protocol.h).
#pragma once

#include "inject/kernels/host/contexts.h"

struct log_entry {
  uint64_t address, extent;
  uint32_t thread[3], threads, block[3], grid_width;
  uint64_t time;
  _Atomic uint32_t key, early_key;
};
_Static_assert(offsetof(struct log_entry, block) == ENTRY_BLOCK &&
                   offsetof(struct log_entry, key) == ENTRY_KEY &&
                   offsetof(struct log_entry, early_key) == ENTRY_EARLY_KEY &&
                   sizeof(struct log_entry) == ENTRY_BYTES,
               "it is laid out as kernels write it");

enum { KEYS_OF_A_SITE = 16 };

static inline struct log_entry *log_entries(const struct context *context) {
  return (struct log_entry *)context->log;
}
