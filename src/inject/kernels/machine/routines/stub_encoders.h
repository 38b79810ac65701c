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

// Offsets in the driver's constant bank.
enum { DRIVER_STACK_TOP = 0x28, DRIVER_DYNAMIC_SHARED_BYTES = 0x2C };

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

// These two are for a single lane.
void emit_move_to_uniform(struct emitter *emitter, unsigned uniform, unsigned source);
void emit_move_to_uniform_predicate(struct emitter *emitter, unsigned uniform_predicate, unsigned predicate);

// Sets `first` in the lowest of the running lanes in which the condition holds, and clears it in the others.
// The pair is overwritten.
void emit_elect(struct emitter *emitter, unsigned first, struct predicate condition, unsigned pair);

// (a << count) + b, and (a >> count) + b
void emit_shift_left_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b);
void emit_shift_right_add(struct emitter *emitter, unsigned result, unsigned a, unsigned count, uint32_t b);
