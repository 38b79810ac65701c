// The instructions that only the calls of routines need, beside those of patch/encoders.h, and the driver's
// constants that the checks read. They are the same on every architecture in the table.
#pragma once

#include "inject/kernels/machine/patch/encoders.h"

enum {
  OPCODE_ADD_IMMEDIATE = 0x810,
  OPCODE_VIADD_IMMEDIATE = 0x836,
  OPCODE_NOP = 0x918,
  OPCODE_BRANCH = 0x947,
};

// The driver's constant bank, and offsets in it. A size has a word for each axis.
enum { DRIVER_BANK = 0 };
enum {
  DRIVER_BLOCK_SIZE = 0x00,
  DRIVER_GRID_SIZE = 0x0C,
  DRIVER_STACK_TOP = 0x28,
  DRIVER_DYNAMIC_SHARED_BYTES = 0x2C,
  DRIVER_GRID_NUMBER = 0x30,
};

// Special registers. The first two have one for each axis.
enum { SPECIAL_THREAD = 0x21, SPECIAL_BLOCK = 0x25, SPECIAL_RANK_IN_CLUSTER = 0x88 };

// Whether it is the instruction with which a kernel begins.
bool loads_stack_pointer(const struct instruction *instruction);

enum { LONGEST_STALL = 15, ALL_SCOREBOARDS = (1 << SCOREBOARD_COUNT) - 1 };

// An instruction with no guard, and all its other fields 0.
encoding opcode_bits(unsigned opcode);
// The same instruction with this stall and these waits, and no scoreboard of its own.
encoding scheduled(encoding bits, unsigned stall, uint8_t wait_mask);

// Waits until no instruction is in flight, but for wgmma and asynchronous copies.
void emit_drain(struct emitter *emitter);

// The lanes that are running together will meet again at the emit_rejoin that `after` follows.
void emit_prepare_rejoin(struct emitter *emitter, unsigned barrier, struct label after);
void emit_rejoin(struct emitter *emitter, unsigned barrier);
// The first also empties the barrier.
void emit_save_barrier(struct emitter *emitter, unsigned result, unsigned barrier);
void emit_restore_barrier(struct emitter *emitter, unsigned barrier, unsigned saved);

// For these two, the source must be the same in all the lanes that are running.
void emit_move_to_uniform(struct emitter *emitter, unsigned uniform, unsigned source);
void emit_move_to_uniform_predicate(struct emitter *emitter, unsigned uniform_predicate, unsigned predicate);

// Sets `first` in the lowest of the running lanes in which the condition holds, and clears it in the others.
// The pair is overwritten.
void emit_elect(struct emitter *emitter, unsigned first, struct predicate condition, unsigned pair);

// Only for sm_90.
void emit_absolute_address(struct emitter *emitter, unsigned result_pair, struct label label);
void emit_read_clock(struct emitter *emitter, unsigned result);
void emit_load_shared_word(struct emitter *emitter, unsigned result, unsigned address);
// It stores the four registers from `data` on.
void emit_store_shared_vector(struct emitter *emitter, unsigned address, unsigned data);
// __syncthreads
void emit_block_barrier(struct emitter *emitter);

// (a << count) + b, and (a >> count) + b
void emit_shift_left_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b);
void emit_shift_right_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b);
