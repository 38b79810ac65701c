// One decoded instruction: what it is, the registers that it reads and writes, and where control goes next.
// What it does to memory is in memory_access.h. An opcode or a form that the table lacks is reported as
// unknown, never guessed.
//
// The registers that are written are exact. So are those that are read, but for textures and surfaces, which
// list the most that they could read: that can only make a register seem to be in use.
#pragma once

#include "base/memory.h"
#include "inject/kernels/machine/isa/architectures.h"
#include "inject/kernels/machine/isa/encoding.h"
#include "inject/kernels/machine/isa/registers.h"

// Named as the disassembler names them, such as OP_LDG.
enum mnemonic {
  OP_UNKNOWN,
#define MNEMONIC(name) OP_##name,
#include "inject/kernels/machine/isa/mnemonics.def"
#undef MNEMONIC
  OP_COUNT
};

enum control_flow {
  CONTROL_NEXT,
  CONTROL_BRANCH,          // to `target`
  CONTROL_INDIRECT_BRANCH, // to an address in a register
  CONTROL_CALL,            // to `target`, in the same section
  CONTROL_OUTSIDE_CALL,    // to an address that a relocation or a register gives
  CONTROL_RETURN,
  CONTROL_EXIT, // or a trap
};

enum instruction_trait {
  // It has a `target`: a branch, a call, or the point where BSSY's threads meet again.
  TRAIT_HAS_TARGET = 1 << 0,
  // Its bits or its result depend on its own address, so it cannot be moved as it is.
  TRAIT_POSITION_DEPENDENT = 1 << 1,
  // Control may also go on to the next instruction, under its guard or another condition.
  TRAIT_CONDITIONAL = 1 << 2,
  TRAIT_ACCESSES_MEMORY = 1 << 3, // see memory_access.h
  // It may wait for other threads or let them run: BSYNC, WARPSYNC, BAR, YIELD and the like.
  TRAIT_SYNCHRONISES = 1 << 4,
  TRAIT_UNIFORM = 1 << 5, // it runs once for the warp
  // wgmma, which goes on using its registers until a WARPGROUP.DEPBAR, with no scoreboard.
  TRAIT_WARPGROUP_MMA = 1 << 6,
  TRAIT_READS_OTHER_LANES = 1 << 7, // shuffles, votes, reductions and matrix instructions
  // It reads its sources and writes its results at some later time. It need not have a scoreboard: the
  // compiler may rely on that of a later instruction in the same queue.
  TRAIT_VARIABLE_LATENCY = 1 << 8,
  TRAIT_DOUBLE_PRECISION = 1 << 9,
  TRAIT_MAY_READ_FEWER = 1 << 10, // than the registers that it lists
  TRAIT_MATRIX_PRODUCT = 1 << 11,
  // Only code_decode sets these, since the instruction alone does not tell.
  TRAIT_SYSTEM_CALL = 1 << 12,    // such as printf or a failed assertion
  TRAIT_RETURNS_HERE = 1 << 13,   // a CONTROL_CALL that sets a return address; the others serve as branches
  TRAIT_CALLS_SLOW_WAY = 1 << 14, // of a division or a root, for numbers that the inline code cannot handle
};

enum operand_role {
  ROLE_RESULT,
  ROLE_SOURCE_A, // the sources of arithmetic, in the disassembler's order
  ROLE_SOURCE_B,
  ROLE_SOURCE_C,
  ROLE_CONDITION, // a predicate that is read, other than the guard
  ROLE_ADDRESS,   // or a descriptor
  ROLE_DATA,      // what is stored
  ROLE_OTHER,
};

// A run of registers. RZ, URZ and PT are never listed.
struct operand {
  uint8_t file; // enum register_file
  uint8_t role; // enum operand_role
  uint8_t first, count;
};

static inline void register_set_add_operand(struct register_set *set, const struct operand *operand) {
  register_set_add_run(set, operand->file, operand->first, operand->count);
}

static inline void register_set_remove_operand(struct register_set *set, const struct operand *operand) {
  register_set_assign_run(set, operand->file, operand->first, operand->count, false);
}

enum { MAX_OPERANDS = 10 };

struct instruction {
  encoding bits;
  uint8_t mnemonic; // enum mnemonic
  uint8_t control;  // enum control_flow
  uint16_t traits;  // enum instruction_trait
  struct predicate guard;
  uint8_t operand_count;
  struct operand operands[MAX_OPERANDS];
  int64_t target; // with TRAIT_HAS_TARGET: bytes from the start of the section. It may lie outside.
};

// For LIST_EACH.
struct operand_list {
  const struct operand *items;
  size_t count;
};
static inline struct operand_list operands_of(const struct instruction *instruction) {
  return (struct operand_list){instruction->operands, instruction->operand_count};
}

// Decodes the instruction that lies `offset` bytes into its section. Returns false, and sets OP_UNKNOWN, if
// it is not understood.
bool instruction_decode(const struct architecture *architecture, encoding bits, uint64_t offset,
                        struct instruction *instruction);

const char *mnemonic_name(enum mnemonic mnemonic);

// Whether it has a variable latency, and is of a kind to which the compiler itself gives scoreboards.
bool instruction_takes_scoreboards(const struct instruction *instruction);

// Whether it is a branch, a return or an exit that has no condition but its guard.
bool instruction_leaves_if_guard_holds(const struct instruction *instruction);

// The guard is among the reads.
struct register_set instruction_reads(const struct instruction *instruction);
struct register_set instruction_writes(const struct instruction *instruction);

// The bits of an instruction with TRAIT_HAS_TARGET, for when it lies at `offset` and leads to `target`.
encoding instruction_retarget(const struct architecture *architecture, encoding bits, uint64_t offset,
                              uint64_t target);

// An operand in a constant bank: c[bank][offset], with a register added for LDC and ULDC.
struct constant_operand {
  uint8_t bank, size;
  bool is_indexed;
  int32_t offset;
};
bool instruction_constant(const struct instruction *instruction, struct constant_operand *constant);

// How the compiler has scheduled an instruction.
struct schedule {
  uint8_t stall;            // cycles before the next instruction
  uint8_t write_scoreboard; // is busy until the results have arrived; or NO_SCOREBOARD
  uint8_t read_scoreboard;  // is busy until the sources have been read; or NO_SCOREBOARD
  uint8_t wait_mask;        // the scoreboards that must be idle before it starts
  uint8_t reuse;            // the sources that stay in the operand cache
};

static inline struct schedule schedule_of(encoding bits) {
  return (struct schedule){.stall = (uint8_t)encoding_field(bits, BIT_STALL, 4),
                           .write_scoreboard = (uint8_t)encoding_field(bits, BIT_WRITE_SCOREBOARD, 3),
                           .read_scoreboard = (uint8_t)encoding_field(bits, BIT_READ_SCOREBOARD, 3),
                           .wait_mask = (uint8_t)encoding_field(bits, BIT_WAIT_MASK, 6),
                           .reuse = (uint8_t)encoding_field(bits, BIT_REUSE, 4)};
}
