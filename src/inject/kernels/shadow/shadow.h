// All that checked kernels share with the host in one context: the shadow, the windows and the fault log.
// protocol.h gives their layout, and the kernels of module.ptx change them.
//
// Everything here needs the lock and a current context. A function waits only if its comment says so.
#pragma once

#include "inject/kernels/shadow/log.h"
#include "inject/kernels/shadow/pages.h"
#include "inject/kernels/shadow/window_table.h"

struct shadow {
  uint64_t stream; // the checker's own, which waits for no other
  uint64_t work;   // the work area's address on the device
  struct fault_log *log;
  uint64_t log_on_device;
  struct pages pages;
  struct window_table windows;
  uint64_t paint_kernel, find_unwritten_kernel;
};

// It starts zeroed. This waits. shadow_free is needed even if it fails, once the context has ended.
uint32_t shadow_set_up(struct shadow *shadow);
void shadow_free(struct shadow *shadow);

// Waits for the shadow's own stream.
uint32_t shadow_wait(const struct shadow *shadow);

// Fills in an instrumented unit's state constant, which turns its checks on. This waits.
uint32_t shadow_arm(const struct shadow *shadow, uint64_t state, uint32_t first_site);

// Rows of `width` bytes, each `pitch` after the last.
struct rows {
  uint64_t start, width, pitch, count;
};

static inline struct rows rows_of_range(struct range range) {
  return (struct rows){.start = range.start, .width = range.end - range.start, .count = 1};
}

// `clear` and `set` are made of USABLE_BITS and WRITTEN_BITS.
uint32_t shadow_paint(const struct shadow *shadow, uint64_t stream, struct rows rows, uint32_t clear,
                      uint32_t set);
// Marks as written those bytes that are written in the source, whose rows are as many and as wide.
uint32_t shadow_follow_copy(const struct shadow *shadow, uint64_t stream, struct rows to, struct rows from);
// Logs a fault at `site` for each run of at least `least_run` unwritten bytes.
uint32_t shadow_find_unwritten(const struct shadow *shadow, uint64_t stream, struct rows rows,
                               uint32_t least_run, uint32_t site);
// This waits. It gives 0 if the driver fails.
uint64_t shadow_count_unwritten(const struct shadow *shadow, struct range range);

// Queues a copy of how often each slot's fault has happened, and then the clearing of those counts.
void shadow_take_counts(const struct shadow *shadow, uint64_t counts[SLOT_COUNT]);
