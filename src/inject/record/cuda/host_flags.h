// Finds the kernels that are given pinned memory. Such a kernel may set a flag that the host polls, or poll
// one that the host sets, which orders work without any call. For any thread.
//
// A kernel whose first launch has no such argument is taken never to have one.
#pragma once

#include "inject/record/core/hash.h"
#include "inject/record/cuda/streams.h"

enum { PLAIN_KERNEL_SLOTS = 1 << 14 };
extern _Atomic uint64_t host_flags_plain_kernels[PLAIN_KERNEL_SLOTS];
extern _Atomic bool host_flags_are_sought;

// From when work can first race, with another stream or with the host.
static inline void host_flags_seek(void) {
  if (!host_flags_are_sought) host_flags_are_sought = true;
}

// A quick test. If it says no, so would host_flags_are_given.
static inline bool host_flags_may_be_given(uint64_t kernel) {
  if (!atomic_load_explicit(&host_flags_are_sought, memory_order_relaxed)) return false;
  const _Atomic uint64_t *slot = &host_flags_plain_kernels[hash_index(kernel) % PLAIN_KERNEL_SLOTS];
  return atomic_load_explicit(slot, memory_order_relaxed) != kernel;
}

// For a launch that has succeeded. `parameters` may be NULL.
bool host_flags_are_given(const struct call *call, uint64_t kernel, void *const *parameters);
