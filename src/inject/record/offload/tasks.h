// OpenMP's target regions with `nowait`, as streams in the records of order. For any thread.
//
// Waits are not intercepted, since every program that uses OpenMP would pay for that. A region counts as
// awaited once it has run. Outside parallel regions and with no device, libgomp runs it only when the program
// waits, so that is exact. Any other use of `nowait` is listed as unchecked.
#pragma once

#include "inject/record/offload/construct_writes.h"
#include "inject/record/offload/offload.h"

// Lists it as unchecked that a construct with `nowait` is not followed.
void tasks_note_unfollowed(void);

// For GCC's region with `nowait`, before its call. Returns where to add its arrays; or NULL, if it is not
// followed.
struct construct_writes *tasks_defer(const struct construct *construct);

// Whether some region has yet to run, so that other constructs can race with it.
bool tasks_are_pending(void);

// Records the accesses of another construct, which count as made at once.
void tasks_add_work(const struct construct *construct, const struct queued_access *accesses, size_t count);
