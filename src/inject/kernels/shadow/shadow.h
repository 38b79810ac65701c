// All that checked kernels share with the host in one context: the shadow, the windows and the fault log.
// protocol.h gives their layout, and the kernels of module.ptx change them.
//
// A kernel of ours may go only where it is sure to start: into shadow_stream while shadow_may_launch holds,
// or into a stream of the program's right before one of its own kernels. transfers.h says why.
//
// Everything here needs the lock and a current context. A function waits only if its comment says so.
#pragma once

#include "inject/kernels/shadow/log.h"
#include "inject/kernels/shadow/pages.h"
#include "inject/kernels/shadow/window_table.h"

struct shadow {
  struct transfers *transfers; // never NULL once set up
  uint64_t work;               // the work area's address on the device
  struct fault_log *log;
  uint64_t log_on_device;
  struct pages pages;
  struct window_table windows;
  uint64_t paint_kernel, find_unwritten_kernel, operands_kernel, update_kernel;
  uint64_t close_pages_kernel, switch_kernel;
};

// It starts zeroed. This waits. shadow_free is needed even if it fails, once the context has ended.
uint32_t shadow_set_up(struct shadow *shadow);
void shadow_free(struct shadow *shadow);

// Whether the address lies in the checker's own device memory.
static inline bool shadow_owns(const struct shadow *shadow, uint64_t address) {
  return pages_own(&shadow->pages, address);
}

static inline bool shadow_may_launch(const struct shadow *shadow) { return shadow->transfers->may_launch; }
// Launches must be forbidden before any kernel of the program's is queued. That waits for our own work.
void shadow_allow_launches(struct shadow *shadow, bool are_allowed);

// The checker's own stream, for work that is to follow all that has been asked of the shadow so far.
uint64_t shadow_stream(struct shadow *shadow);
// Waits for all that has been asked of the shadow, other than in the program's streams.
uint32_t shadow_wait(struct shadow *shadow);
// The same, at no cost if nothing has been asked.
void shadow_catch_up(struct shadow *shadow);
// Ends a change. It waits if a kernel may be running, and otherwise leaves that to the next launch.
void shadow_commit(struct shadow *shadow);

// False if the checker's stream is held up, so that new work on the shadow must be left out. Before much work
// this is tried first, which waits. All memory must then count as written while transfers->was_late is set.
bool shadow_keeps_up(struct shadow *shadow, bool is_much_work);

// Fills in an instrumented unit's state constant, which turns its checks on. This waits.
uint32_t shadow_arm(const struct shadow *shadow, uint64_t state, uint32_t first_site);

// Rows of `width` bytes, each `pitch` after the last.
struct rows {
  uint64_t start, width, pitch, count;
};

static inline struct rows rows_of_range(struct range range) {
  return (struct rows){.start = range.start, .width = range.end - range.start, .count = 1};
}

// In place of one of the program's streams, this asks for the checker's own.
enum { IN_OWN_STREAM = 0 };

// Sets every byte of the shadow that describes any of the range, except in shared shadows. It runs no kernel.
void shadow_fill(const struct shadow *shadow, uint64_t stream, struct range range, uint8_t value);
// Runs a kernel that takes the usable bits from the range, except in shared shadows, and leaves the others.
void shadow_forbid(const struct shadow *shadow, uint64_t stream, struct range range);

// These three run a kernel each. `clear` and `set` are made of USABLE_BITS and WRITTEN_BITS, and nothing may
// be cleared in a shared shadow. Whoever clears bits must lower the summary.
uint32_t shadow_paint(const struct shadow *shadow, uint64_t stream, struct rows rows, uint32_t clear,
                      uint32_t set);
// Marks as written those bytes that are written in the source, whose rows are as many and as wide.
uint32_t shadow_follow_copy(const struct shadow *shadow, uint64_t stream, struct rows to, struct rows from);
// Logs a fault at `site` for each run of at least `least_run` unwritten bytes.
uint32_t shadow_find_unwritten(const struct shadow *shadow, uint64_t stream, struct rows rows,
                               uint32_t least_run, uint32_t site);

// For a range that starts at a multiple of 4. This waits, and runs a kernel only if that may be done. Bytes
// count as written if the driver fails.
uint64_t shadow_count_unwritten(struct shadow *shadow, struct range range);

// Gives how often each slot's fault has happened, and queues the clearing of those counts. This waits.
void shadow_take_counts(const struct shadow *shadow, uint64_t counts[SLOT_COUNT]);
