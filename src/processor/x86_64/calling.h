// Calls and frames on x86-64. A call pushes its return address, so that is the last word of a frame.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { REGISTER_ARGUMENTS = 6, FRAME_POINTER_REGISTER = 6 /* DWARF's number for %rbp */ };

// In a function that the program calls, where the return address into the program is stored.
#define RETURN_SLOT ((const uint64_t *)__builtin_dwarf_cfa() - 1)

static inline uint64_t return_address_in(const uint64_t *slot) { return *slot; }

struct stack_frame {
  const uint64_t *slot; // where the return address is stored
  uint64_t return_address;
};

// The end of the variables of the function that returns there, and whether that is its frame's very top.
static inline uintptr_t stack_frame_end(const struct stack_frame *frame) { return (uintptr_t)frame->slot; }
enum { VARIABLES_REACH_FRAME_TOP = false };

// The frame that libgcc's unwinder has just stepped out of. `top` is its canonical frame address.
static inline struct stack_frame stack_frame_unwound(const void *context, const uint64_t *top,
                                                     uint64_t return_address) {
  (void)context;
  return (struct stack_frame){top - 1, return_address};
}

// For a call that came through entry_pools, the address for a result in memory, if no argument gives it.
static inline uint64_t result_address_of(const uint64_t *registers) {
  (void)registers;
  return 0;
}
