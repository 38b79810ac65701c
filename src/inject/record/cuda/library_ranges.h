// Records a call of cuBLAS, cuBLASLt or NCCL as an operation in its stream, with the bytes that it accesses.
//
// A library waits for events of its own before it launches, and records others afterwards. Those order the
// program's work too. So the operation is held back, and is recorded where the library first gives the stream
// work. If that never happens, it is dropped. Each thread has its own.
#pragma once

#include "inject/record/core/thread.h"
#include "inject/record/cuda/streams.h"
#include "runtimes/library_work.h"

// Before the call is made.
void library_ranges_hold(struct call *call, const struct library_work *work);
// After the call, or after its NCCL group.
static inline void library_ranges_drop(void) { self.held_range_count = 0; }

// Work that the program gives a stream inside an NCCL group is not the library's.
static inline bool library_ranges_are_awaited(void) {
  return self.held_range_count && self.is_in_library_work;
}

// The slow part of library_ranges_notice_work.
void library_ranges_record(const struct stream *stream);

static inline void library_ranges_notice_work(const struct stream *stream) {
  if (library_ranges_are_awaited()) library_ranges_record(stream);
}
