// The log in which kernels leave their faults, as the host reads it. protocol.h gives its layout.
#pragma once

#include "inject/kernels/shadow/protocol.h"

#include <stddef.h>
#include <stdint.h>

struct log_entry {
  uint64_t address, extent; // format/faults.def says what they mean for each fault
  uint32_t thread[3], threads_in_block;
  uint32_t thread_block[3], grid_width;
  uint64_t time;
  _Atomic uint32_t key;       // 0 until the rest of the entry can be read
  _Atomic uint32_t early_key; // the same, but stored first; the host clears it as its receipt
};

struct log_question {
  _Atomic uint64_t address; // 0 until it is asked
  _Atomic uint32_t answer;  // an ANSWER_ constant, or 0
};

struct fault_log {
  struct log_entry faults[SLOT_COUNT];         // the first fault with each key
  struct log_entry unknown_pages[STRAY_COUNT]; // recent first uses of pages that are not in the shadow
  _Atomic uint32_t has_news;
  _Atomic uint32_t is_full;
  char unused[LOG_QUESTIONS - LOG_IS_FULL - sizeof(uint32_t)];
  // The rest is kept when the log is emptied.
  struct log_question questions[QUESTION_COUNT];
  _Atomic uint32_t heap_is_unsure;
};

_Static_assert(offsetof(struct log_entry, thread) == ENTRY_THREAD &&
                   offsetof(struct log_entry, thread_block) == ENTRY_BLOCK &&
                   offsetof(struct log_entry, time) == ENTRY_TIME &&
                   offsetof(struct log_entry, key) == ENTRY_KEY &&
                   offsetof(struct log_entry, early_key) == ENTRY_EARLY_KEY &&
                   sizeof(struct log_entry) == ENTRY_BYTES,
               "an entry is laid out as kernels write it");
_Static_assert(offsetof(struct fault_log, unknown_pages) == LOG_STRAYS &&
                   offsetof(struct fault_log, has_news) == LOG_HAS_NEWS &&
                   offsetof(struct fault_log, is_full) == LOG_IS_FULL &&
                   offsetof(struct fault_log, questions) == LOG_QUESTIONS &&
                   sizeof(struct log_question) == QUESTION_BYTES &&
                   offsetof(struct fault_log, heap_is_unsure) == LOG_HEAP_IS_UNSURE &&
                   sizeof(struct fault_log) <= LOG_BYTES,
               "the log is laid out as kernels write it");

// A key holds the number of the site, and a FAULT_CODE_ constant.
static inline uint32_t log_key_site(uint32_t key) { return key / CODES_OF_A_SITE; }
static inline uint32_t log_key_code(uint32_t key) { return key % CODES_OF_A_SITE; }
