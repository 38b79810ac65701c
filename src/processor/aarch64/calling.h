// Calls and frames on aarch64. A call leaves its return address in x30, and the function that is called saves
// that where it likes, perhaps signed. GCC puts it below the function's variables.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { REGISTER_ARGUMENTS = 8, FRAME_POINTER_REGISTER = 29, LINK_REGISTER = 30 };

// The slot goes away with the frame, so no tail call may follow. A variable whose address has escaped rules
// one out.
static inline __attribute__((always_inline)) const uint64_t *return_slot_of(const uint64_t *frame_record,
                                                                            char *variable) {
  __asm__ volatile("" : : "r"(variable) : "memory");
  return frame_record + 1;
}

// In a function that the program calls, where the return address into the program is stored.
#define RETURN_SLOT return_slot_of(__builtin_frame_address(0), &(char){0})

// Without its signature. The hint is xpaclri, which does nothing on processors that cannot sign.
static inline uint64_t return_address_in(const uint64_t *slot) {
  register uint64_t address __asm__("x30") = *slot;
  __asm__("hint #7" : "+r"(address));
  return address;
}

struct stack_frame {
  const uint64_t *slot; // where the return address is stored
  uint64_t return_address;
  const uint64_t *top; // NULL for a frame of our own that was not unwound
};

// The end of the variables of the function that returns there, and whether that is its frame's very top.
static inline uintptr_t stack_frame_end(const struct stack_frame *frame) {
  return (uintptr_t)(frame->top ? frame->top : frame->slot);
}
enum { VARIABLES_REACH_FRAME_TOP = true };

// The frame that libgcc's unwinder has just stepped out of. `top` is its canonical frame address.
//
// No function tells where a register was saved, but the context begins with those places, by register. One
// that is not in the frame belongs to a signal, and then any word that can be read will do.
static inline struct stack_frame stack_frame_unwound(const void *context, const uint64_t *top,
                                                     uint64_t return_address) {
  const uint64_t *slot = ((const uint64_t *const *)context)[LINK_REGISTER];
  bool is_in_frame = (uintptr_t)slot > (uintptr_t)__builtin_frame_address(0) && slot < top;
  return (struct stack_frame){is_in_frame ? slot : top - 1, return_address, top};
}

// For a call that came through entry_pools, the address for a result in memory, if no argument gives it.
// That is x8, which holds any old value if the function has no such result.
static inline uint64_t result_address_of(const uint64_t *registers) { return registers[-1]; }
