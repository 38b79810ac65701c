// Launches of kernels and graphs. Programs launch kernels by the million, so most are only counted.
#pragma once

#include "inject/record/core/thread.h"
#include "inject/record/cuda/streams.h"

// True if the thread's last launch was in this stream and in this turn, so that another adds no order.
static inline bool launches_repeat(uint64_t explicit_handle) {
  return self.launch_stream == explicit_handle &&
         self.launch_turn == atomic_load_explicit(&streams_turn, memory_order_relaxed);
}

// What a launch was given.
struct launch {
  uint64_t stream, kernel;
  void *const *parameters;                // or NULL
  const struct abi_launch *configuration; // that of cuLaunchKernelEx, or NULL
};

// Records or counts a launch that has succeeded.
void launches_record(struct call *call, const struct launch *launch);

// Gives the call's launch, which has succeeded, an event of its own now. Returns its operation's number.
uint64_t launches_number(struct call *call, const char *kernel_name);

// The call's kernel may wait for a flag in memory, or else set one. That is order which cannot be followed.
void launches_note_flag_use(struct call *call, bool waits);
