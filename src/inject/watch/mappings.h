// The watcher's present table. It turns each item of a directive into changes of the shadow.
#pragma once

#include "format/presence.h"
#include "inject/watch/overwrites.h"

struct mapping {
  uintptr_t start, end;
  uintptr_t device_start; // on LLVM's device, once a construct has run there; otherwise 0
  struct presence presence;
  uint64_t made_by;            // the thread and construct that made it
  uint32_t stack, unmap_stack; // the latter is 0 until it has ended
  uint32_t number;
  struct clause_position position; // in its directive
  bool is_openmp, is_declared, is_live, is_exempt;
  bool is_filled;           // it began with a copy from the host
  bool is_over_old_results; // neither it nor the last mapping of its memory did
  uint32_t loan_count;      // of the open regions that use its device address (loans.h)
  bool loan_is_followed;    // one of those has given that address to MPI
  struct overwrite overwrite;
  char name[64];
};

// These take the lock.
void mappings_apply(const struct watched_item *item);
void mappings_exempt(uint64_t address, uint64_t bytes);
void mappings_exempt_whole(uint64_t address);
bool mappings_accept_overwrite(uintptr_t host); // overwrites_accept, for the mapping there

// These need the lock. Those that find a mapping return NULL if there is none.
const struct mapping *mappings_find(uintptr_t host);
struct mapping *mappings_find_to_change(uintptr_t host);
const struct mapping *mappings_find_ended(uintptr_t host);           // among the latest few
const struct mapping *mappings_next(const struct mapping *previous); // in no order; NULL gives the first
// For after a library has been unloaded, with its globals.
void mappings_forget_unreadable(void);
// Asks LLVM's runtime where the new mappings lie on its device.
void mappings_locate(void *(*device_address)(const void *host, int device));

// Whether the device is LLVM's, which has memory of its own.
bool mappings_have_two_memories(void);

// The host's address for what a thread accesses. It differs only for memory of LLVM's device.
uintptr_t mappings_host_address(uintptr_t address);
