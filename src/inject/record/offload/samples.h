// Suspects missing updates in a program that was not built with `gputally flags`, by hashing samples of its
// mapped memory before and after compute constructs. For any thread; nothing here changes errno.
//
// It works where GCC runs constructs in the host's own memory, since both sides' changes show there. Reads do
// not show, so it reports only two patterns that are seldom meant:
//
// - The host changes most of some mapped data, a construct uses that without changing it, and no update of it
//   is ever made.
// - The device changes data that was only copied in, and another directive copies the same bytes in again.
#pragma once

#include "inject/record/offload/offload.h"

#include <stdatomic.h>

extern _Atomic bool samples_have_stopped;
static inline bool samples_are_taken(void) {
  return !atomic_load_explicit(&samples_have_stopped, memory_order_relaxed);
}

// For good, and with no verdict on what is still mapped. It takes no lock.
static inline void samples_stop(void) { samples_have_stopped = true; }

// For good. The table is still kept, since it says which clauses copy.
void samples_stop_judging(void);

// Stops if the call's runtime has a device with memory of its own. It must come before the call's stack is
// taken, because calls that the runtime makes as it starts would replace that.
void samples_check_runtime(const struct call *call);

enum sampled_item { ITEM_IS_NOT_KNOWN, ITEM_IS_PRESENT, ITEM_BEGINS_OR_ENDS_MAPPING };

// For each mapping event, once that has been recorded. Returns what the table shows of its item.
enum sampled_item samples_apply(const struct construct *construct, enum record_type type,
                                const struct event *event);

// These go round a compute construct, after the events of its items.
void samples_begin_construct(void);
void samples_end_construct(void);

// The mapping that holds the address may be changed by other means than directives.
void samples_exempt(uint64_t address);

// Judges what is still mapped when the process exits.
void samples_finish(void);
