// Notices when the host uses pinned memory while a copy may still be under way. For any thread.
//
// A few words of an upload's source are digested at the call, and again before each wait and each upload from
// there. Under --kernels, the pages of a download's destination are watched for touches in the same way. What
// is noticed is recorded as an access of the host's, and the model judges whether the copy was awaited by
// then. Only memory that the driver allocated is watched, since nothing else is sure to stay mapped.
#pragma once

#include "inject/record/core/call.h"

// Before an upload that does not block is enqueued, and after it.
void pinned_before_upload(uint64_t start, uint64_t bytes);
void pinned_watch_upload(uint64_t operation, uint32_t stream, uint64_t start, uint64_t bytes);
// After a download that does not block has been enqueued.
void pinned_watch_download(const struct call *call, uint64_t operation, uint32_t stream, uint64_t start,
                           uint64_t bytes);
// A copy or a fill writes these bytes, so a change there is no longer known to be the host's.
void pinned_note_device_write(uint64_t start, uint64_t bytes);

// Before a wait of the host's is recorded.
void pinned_before_wait(enum sync_kind kind, uint64_t object);

// What else may be writing pinned memory, until the next wait for the whole context.
enum pinned_writer {
  PINNED_WRITER_KERNEL = 1,
  PINNED_WRITER_LIKELY =
      2, // a graph, a copy whose bytes are not known, or a kernel that is given pinned memory
};
void pinned_note_writer(enum pinned_writer writer);
// The host may rightly fill a source after the call while it holds the stream up. `change` is 1 or -1.
void pinned_count_holds(int change);

// These go before a call that may free the block at this address, or that may end a context and its blocks.
void pinned_before_release(uint64_t address);
void pinned_forget_all(void);
// At exit, before the driver may take its memory away.
void pinned_finish(void);
// A forked child has no pinned memory.
void pinned_after_fork(void);
