// The decoded instructions of one text section, and its control-flow graph. Instructions are known by their
// index, which is their offset divided by INSTRUCTION_BYTES.
#pragma once

#include "base/error.h"
#include "inject/kernels/machine/isa/instruction.h"

struct cubin_function;

#define NO_BLOCK UINT32_MAX

// Control enters only at the first instruction, and leaves only after the last.
struct basic_block {
  uint32_t first, count;
  uint32_t next;   // the block that it may fall into, also after a call has returned; or NO_BLOCK
  uint32_t target; // the block that it may branch to or call; or NO_BLOCK
  bool is_entry;   // control may come from somewhere that `next` and `target` do not show
  bool is_joined;  // a branch, a BSSY or a return leads here
};

struct code {
  const struct architecture *architecture;
  const struct cubin_function *function; // NULL unless code_decode_function has made this
  struct instruction *instructions;
  uint32_t count;
  struct basic_block *blocks; // in the order of the text
  uint32_t block_count;
  uint32_t *block_of; // for each instruction
  // With an indirect branch whose targets were not given, every instruction is a block and an entry.
  bool has_unknown_targets;
  struct register_set used;               // all that any instruction reads or writes
  struct register_set written_by_callees; // of the calls with TRAIT_RETURNS_HERE
};

struct code_source {
  const struct architecture *architecture;
  const void *text;
  size_t size;
  // The offsets of all targets of indirect branches, if the cubin lists them.
  const uint32_t *indirect_targets;
  size_t indirect_target_count;
  // The offsets of the calls to the driver's own functions, which take their arguments in few registers.
  const uint32_t *system_calls;
  size_t system_call_count;
  // The offsets of the functions that the assembler adds as the slow ways of divisions and roots.
  const uint32_t *slow_ways;
  size_t slow_way_count;
};

// Fails if an instruction is unknown or a branch leaves the section, and says which. Free it either way.
bool code_decode(const struct code_source *source, struct code *code, struct error *error);
// The same for a function of a cubin, with all that the cubin tells of it.
bool code_decode_function(const struct architecture *architecture, const struct cubin_function *function,
                          struct code *code, struct error *error);
void code_free(struct code *code);

// One more than the highest general register that the code names.
unsigned code_register_count(const struct code *code);

// The registers in which the instruction after a call may find new values. Others may change too, but only
// if the caller does not read them.
struct register_set code_changed_by_call(const struct code *code, const struct instruction *call);

// The function of the same cubin that the instruction at this index calls by name, or NULL.
const struct cubin_function *code_callee(const struct code *code, uint32_t index);

// Whether the functions inside this one's text may call themselves, which the cubin does not say.
bool code_may_recurse(const struct code *code);

// Whether control can reach the instruction other than from the one before it.
bool code_is_branch_target(const struct code *code, uint32_t index);

static inline const struct instruction *code_last_of(const struct code *code,
                                                     const struct basic_block *block) {
  return &code->instructions[block->first + block->count - 1];
}
