// Holds freed allocations back from the driver, so that their addresses are not given out again at once and a
// late access finds them unusable. Everything here needs the lock.
//
// The driver's frees wait for all kernels, except those in a stream's order. So an allocation goes back only
// when that can make nothing wait, and until then the quarantine may be over its size.
#pragma once

#include "inject/kernels/host/allocations.h"

// Stands in for the program's free. `stream` is the one in whose order it is made. With 0, all the work that
// could use the allocation must be done.
void quarantine_add(struct allocation *allocation, uint64_t stream);
// Whether it is so far over its size that a free which may wait should go straight to the driver.
bool quarantine_is_overfull(const struct context *context);
void quarantine_free(struct quarantine *quarantine);

// The rest need the context to be current.
//
// A free in a stream's order reaches the shadow only when that matters: before the next launch in that
// stream, before any launch once the stream has come to it, or when all the context's work is done.
void quarantine_before_launch(struct context *context, uint64_t stream);
void quarantine_settle(struct context *context);
// These two are for a pointer that a launch in this stream is given. If another stream has yet to come to its
// free, the first waits a second for that, and gives up the lock meanwhile. It gives the context, or NULL if
// that has ended.
struct context *quarantine_await_free(struct context *context, uint64_t stream, uint64_t pointer);
void quarantine_note_argument(struct context *context, uint64_t stream, uint64_t pointer);

// Gives back what is over its size.
void quarantine_trim(struct context *context);
// Before an allocation from a pool. It waits briefly, so that a host that runs far ahead of the device does
// not fill it with blocks that the pool would have used again.
void quarantine_make_room(struct context *context);
// Gives back all that it can. `is_drained` says that the context's work is done, whatever its epoch says.
// False if that gives nothing.
bool quarantine_empty(struct context *context, bool is_drained);
