// Writes the records of order between streams and the host (format/event.h), for any runtime and any thread.
//
// They only accompany a call, so they never count as its first event. A reader may skip them.
#pragma once

#include "inject/record/core/call.h"

// Gives the stream its number, and describes it. Returns that number.
uint32_t order_add_stream(struct stream_description stream);

// A number that no operation has had yet.
uint64_t order_new_operation(void);

// Records that the call puts work into the stream, and returns the operation's number.
uint64_t order_enqueue(struct call *call, uint32_t stream, enum operation_kind kind, unsigned flags);
void order_add_access(const struct access_description *access);

void order_signal(struct call *call, uint32_t stream, enum sync_kind kind, uint64_t object);
void order_stream_wait(struct call *call, uint32_t stream, enum sync_kind kind, uint64_t object);
void order_host_wait(struct call *call, enum sync_kind kind, uint64_t object);

// Lists it as unchecked that races may have been missed. `why` is a clause.
void order_note_doubt(const char *why);

// For the other events of order. The event has the call's stack if that has been taken.
void order_record(const struct call *call, enum record_type type, struct event event);
