// Takes call stacks, and puts each distinct one in the spool once.
//
// Unwinding costs microseconds, but a program makes its calls from few places. So each thread remembers
// where on its stack the return addresses of every path lay. If the same words hold the same addresses
// again, it is the same path, and checking that costs about a nanosecond a frame.
//
// A frame with alloca or an array of variable length has no fixed size, and its unused bytes can still hold
// the return addresses of an earlier path. Such a function keeps a frame pointer, so those are compared too.
#pragma once

#include "calling.h"
#include "format/record.h"

struct stack_branch;

struct stack_memory {
  uint32_t id, depth;               // of the stack taken last
  const struct stack_frame *frames; // likewise; good until the next is taken
  struct stack_frame unwound[STACK_MAX_DEPTH];
  // For each of those frames, where its frame pointer is saved; NULL if it keeps none.
  const uint64_t *frame_pointers[STACK_MAX_DEPTH];
  uint64_t entry_frame_pointer; // what that register held when the program called the recorder
  uint64_t validity;            // the spool and the set of loaded objects that the paths belong to
  uint32_t scratch_id;          // for stacks that cannot be remembered
  size_t step_count, branch_count, capacity;
  struct stack_frame *steps; // the paths
  struct stack_branch *branches;
};

// Changes when what was remembered of the spool, or of addresses, no longer holds. Needs spool_enter.
uint64_t stack_validity(void);

// An id that no stack of this process has had yet.
uint32_t stack_new_id(void);

// The id of the stack whose innermost return address is at `slot`, or 0. Needs spool_enter. It has the
// thread's Python frames too. Leaves the native frames in the thread's stack_memory.
uint32_t stack_take(const uint64_t *slot);
