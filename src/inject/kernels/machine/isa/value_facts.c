#include "inject/kernels/machine/isa/value_facts.h"

#include "base/memory.h"
#include "inject/kernels/machine/isa/load_uses.h"
#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/isa/sources.h"

#include <stdlib.h>

conditions conditions_written_by(const struct instruction *instruction) {
  conditions written = 0;
  if (instruction->control == CONTROL_CALL || instruction->control == CONTROL_OUTSIDE_CALL)
    written = PREDICATE_BITS;
  LIST_EACH (result, operands_of(instruction)) {
    if (result->role == ROLE_RESULT && result->file == FILE_PREDICATE) written |= 1U << result->first;
    if (result->role == ROLE_RESULT && result->file == FILE_UNIFORM_PREDICATE)
      written |= 1U << (result->first + PT);
  }
  return written | conditions_negated(written);
}

// Masks and windows, which are found over the whole function.

// The registers that have a property on at least one way to an instruction.
struct suspects {
  struct register_set masks;
  struct register_set variables; // anything but a fixed number other than zero
  struct register_set windows;   // parts of a generic address of shared or local memory
};

static bool has_operand(const struct register_set *set, const struct operand *operand) {
  for (unsigned i = 0; i < operand->count; i++)
    if (register_set_has(set, operand->file, operand->first + i)) return true;
  return false;
}

static bool source_may_be_mask(const struct suspects *suspects, const struct instruction *instruction,
                               enum operand_role role) {
  const struct operand *source = source_register(instruction, role);
  if (source) return source->file == FILE_UNIFORM || has_operand(&suspects->masks, source);
  uint32_t value;
  return !source_immediate(instruction, role, &value) || value << 1 == 0;
}

static bool makes_mask(const struct suspects *suspects, const struct instruction *instruction) {
  switch ((enum mnemonic)instruction->mnemonic) {
  case OP_MOV: return source_may_be_mask(suspects, instruction, ROLE_SOURCE_B);
  case OP_FMUL:
  case OP_DMUL:
  case OP_HMUL2:
    return source_may_be_mask(suspects, instruction, ROLE_SOURCE_A) ||
           source_may_be_mask(suspects, instruction, ROLE_SOURCE_B);
  // With a zero factor these two serve as moves.
  case OP_IMAD:
  case OP_HFMA2:
    return source_is_zero(instruction, ROLE_SOURCE_A) &&
           source_may_be_mask(suspects, instruction, ROLE_SOURCE_C);
  // What the program has computed or loaded is a number like any other.
  case OP_FADD:
  case OP_FFMA:
  case OP_DADD:
  case OP_DFMA:
  case OP_MUFU:
  case OP_LD:
  case OP_LDG:
  case OP_LDS: return false;
  default: return true;
  }
}

static bool source_is_fixed(const struct suspects *suspects, const struct instruction *instruction,
                            enum operand_role role) {
  const struct operand *source = source_register(instruction, role);
  uint32_t value;
  if (source) return !has_operand(&suspects->variables, source);
  return source_immediate(instruction, role, &value) && value != 0;
}

static bool makes_fixed_number(const struct suspects *suspects, const struct instruction *instruction) {
  if (instruction->mnemonic == OP_MOV) return source_is_fixed(suspects, instruction, ROLE_SOURCE_B);
  return (instruction->mnemonic == OP_IMAD || instruction->mnemonic == OP_HFMA2) &&
         source_is_zero(instruction, ROLE_SOURCE_A) && source_is_fixed(suspects, instruction, ROLE_SOURCE_C);
}

// The driver keeps the windows' addresses in the constant bank, between the grid's size and the arguments.
static bool reads_window(const struct architecture *architecture, const struct instruction *instruction) {
  enum { GRID_SIZE_END = 0x18, SPECIAL_REGISTER_AT = 72, FIRST_INDEX = 0x21, LAST_INDEX = 0x27 };
  struct constant_operand constant;
  if (instruction_constant(instruction, &constant))
    return constant.bank != 0 ||
           (constant.offset >= GRID_SIZE_END && constant.offset < architecture->arguments_offset);
  if (instruction->mnemonic == OP_S2R || instruction->mnemonic == OP_S2UR) {
    unsigned number = encoding_field(instruction->bits, SPECIAL_REGISTER_AT, 8);
    return number < FIRST_INDEX || number > LAST_INDEX; // those of the thread and its block
  }
  return instruction->traits & TRAIT_ACCESSES_MEMORY;
}

static bool makes_window(const struct code *code, const struct suspects *suspects,
                         const struct instruction *instruction) {
  LIST_EACH (source, operands_of(instruction)) {
    bool is_number = source->file == FILE_GENERAL || source->file == FILE_UNIFORM;
    if (source->role != ROLE_RESULT && is_number && has_operand(&suspects->windows, source)) return true;
  }
  return reads_window(code->architecture, instruction);
}

// Under a guard, the results may also keep their earlier values.
static void assign_results(struct register_set *set, const struct instruction *instruction,
                           bool has_property) {
  if (!has_property && !predicate_is_always_true(instruction->guard)) return;
  LIST_EACH (result, operands_of(instruction))
    if (result->role == ROLE_RESULT)
      register_set_assign_run(set, result->file, result->first, result->count, has_property);
}

// Whether that added any.
static bool add_suspects(struct suspects *suspects, const struct suspects *more) {
  bool has_grown = register_set_grow(&suspects->masks, &more->masks);
  has_grown |= register_set_grow(&suspects->variables, &more->variables);
  has_grown |= register_set_grow(&suspects->windows, &more->windows);
  return has_grown;
}

struct search {
  const struct code *code;
  struct value_facts *facts;
  struct suspects *at_blocks;
  bool *is_stale;          // for each block: its start has changed since it was last passed
  bool has_generic_stores; // without those, windows do not matter
};

static void note_suspects(const struct suspects *suspects, const struct instruction *instruction,
                          struct value_facts *facts) {
  switch ((enum mnemonic)instruction->mnemonic) {
  case OP_FMUL:
  case OP_FFMA:
  case OP_DMUL:
  case OP_DFMA:
  case OP_HMUL2:
  case OP_HFMA2:
    facts->a_may_be_mask = source_may_be_mask(suspects, instruction, ROLE_SOURCE_A);
    facts->b_may_be_mask = source_may_be_mask(suspects, instruction, ROLE_SOURCE_B);
    break;
  case OP_IMAD: facts->b_is_fixed = source_is_fixed(suspects, instruction, ROLE_SOURCE_B); break;
  case OP_ST: {
    // The high half of an address tells its space.
    const struct operand *address = source_register(instruction, ROLE_ADDRESS);
    facts->address_is_global = address && address->file == FILE_GENERAL && address->count == 2 &&
                               !register_set_has(&suspects->windows, FILE_GENERAL, address->first + 1U);
    break;
  }
  default: break;
  }
}

static void pass_instruction(const struct search *search, struct suspects *suspects, uint32_t index) {
  const struct instruction *instruction = &search->code->instructions[index];
  if (instruction->control == CONTROL_OUTSIDE_CALL || instruction->control == CONTROL_CALL) {
    struct register_set results = code_changed_by_call(search->code, instruction);
    add_suspects(suspects, &(struct suspects){results, results, results});
    return;
  }
  note_suspects(suspects, instruction, &search->facts[index]);
  assign_results(&suspects->masks, instruction, makes_mask(suspects, instruction));
  assign_results(&suspects->variables, instruction, !makes_fixed_number(suspects, instruction));
  if (search->has_generic_stores)
    assign_results(&suspects->windows, instruction, makes_window(search->code, suspects, instruction));
}

static bool reach(struct search *search, uint32_t block, const struct suspects *suspects) {
  if (block == NO_BLOCK || !add_suspects(&search->at_blocks[block], suspects)) return false;
  search->is_stale[block] = true;
  return true;
}

static void find_suspects(const struct code *code, bool is_kernel, struct value_facts *facts) {
  struct search search = {.code = code,
                          .facts = facts,
                          .at_blocks = memory_zeroed(code->block_count * sizeof *search.at_blocks),
                          .is_stale = memory_zeroed(code->block_count)};
  for (uint32_t index = 0; index < code->count; index++)
    search.has_generic_stores |= code->instructions[index].mnemonic == OP_ST;
  for (uint32_t number = 0; number < code->block_count; number++) {
    search.is_stale[number] = true;
    if (code->blocks[number].is_entry && (number > 0 || !is_kernel))
      search.at_blocks[number] = (struct suspects){code->used, code->used, code->used};
  }
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (uint32_t number = 0; number < code->block_count; number++) {
      if (!search.is_stale[number]) continue;
      const struct basic_block *block = &code->blocks[number];
      struct suspects suspects = search.at_blocks[number];
      search.is_stale[number] = false;
      for (uint32_t index = block->first; index < block->first + block->count; index++)
        pass_instruction(&search, &suspects, index);
      has_changed |= reach(&search, block->next, &suspects);
      has_changed |= reach(&search, block->target, &suspects);
    }
  }
  free(search.at_blocks);
  free(search.is_stale);
}

// Origins and conditions, which are known only since the last place where two ways have met.

struct origin {
  uint32_t first_load, last_load; // one more than the indexes of the loads that it was computed from; or 0
  bool is_exact;                  // it is just as `first_load` gave it,
  uint8_t part;                   // in this one of its registers,
  conditions valid_if;            // if that load's guard held
};

struct stretch {
  uint32_t first; // origins from before this instruction are out of date
  conditions known;
  struct origin origins[RZ];
};

static struct origin origin_of(const struct stretch *stretch, unsigned number) {
  struct origin origin = stretch->origins[number];
  return origin.first_load > stretch->first ? origin : (struct origin){0};
}

// The origin of what the instruction computes, and whether each of its sources has the whole of that.
static struct origin common_origin(const struct stretch *stretch, const struct instruction *instruction,
                                   bool *is_shared) {
  struct origin common = {0};
  unsigned sources = 0;
  *is_shared = true;
  LIST_EACH (source, operands_of(instruction)) {
    if (source->role == ROLE_RESULT || source->file != FILE_GENERAL) continue;
    struct origin origin = origin_of(stretch, source->first);
    if (sources++ > 0 && (origin.first_load != common.first_load || origin.last_load != common.last_load))
      *is_shared = false;
    if (origin.first_load && (!common.first_load || origin.first_load < common.first_load))
      common.first_load = origin.first_load;
    if (origin.last_load > common.last_load) common.last_load = origin.last_load;
  }
  *is_shared = *is_shared && sources > 1 && common.first_load;
  return common;
}

// The register that an instruction only moves, or NULL.
static const struct operand *moved_register(const struct instruction *instruction) {
  enum { NEGATES_C = 75, ADDS_CARRY = 74 };
  const struct operand *source = NULL;
  if (instruction->mnemonic == OP_MOV) source = source_register(instruction, ROLE_SOURCE_B);
  if (instruction->mnemonic == OP_IMAD && source_is_zero(instruction, ROLE_SOURCE_A) &&
      !bit_is_set(instruction->bits, NEGATES_C) && !bit_is_set(instruction->bits, ADDS_CARRY))
    source = source_register(instruction, ROLE_SOURCE_C);
  return source && source->file == FILE_GENERAL && source->count == 1 ? source : NULL;
}

static bool is_global_load(const struct instruction *instruction) {
  return instruction->mnemonic == OP_LDG || instruction->mnemonic == OP_LD;
}

static uint32_t copied_load_of(const struct code *code, const struct stretch *stretch, uint32_t index) {
  const struct instruction *store = &code->instructions[index];
  const struct operand *data = source_register(store, ROLE_DATA);
  if (!data) return NO_LOAD;
  uint32_t load = origin_of(stretch, data->first).first_load - 1;
  conditions holding = stretch->known | condition_of(store->guard);
  for (unsigned part = 0; part < data->count; part++) {
    struct origin origin = origin_of(stretch, data->first + part);
    if (!origin.is_exact || origin.first_load - 1 != load || origin.part != part ||
        origin.valid_if & ~holding)
      return NO_LOAD;
  }
  struct memory_access loaded, stored;
  memory_access_of(code->architecture, &code->instructions[load], &loaded);
  memory_access_of(code->architecture, store, &stored);
  return loaded.size == stored.size && predicate_is_always_true(loaded.condition) ? load : NO_LOAD;
}

static void forget_conditions(struct stretch *stretch, conditions changed, unsigned register_count) {
  stretch->known &= ~changed;
  for (unsigned number = 0; number < register_count; number++)
    if (stretch->origins[number].valid_if & changed) stretch->origins[number].is_exact = false;
}

static void set_origins(struct stretch *stretch, const struct instruction *instruction, uint32_t index,
                        struct origin origin) {
  const struct operand *moved = moved_register(instruction);
  if (moved) origin = origin_of(stretch, moved->first);
  if (is_global_load(instruction))
    origin = (struct origin){index + 1, index + 1, .is_exact = true};
  else if (instruction->traits & (TRAIT_ACCESSES_MEMORY | TRAIT_READS_OTHER_LANES))
    origin = (struct origin){0};
  origin.valid_if |= condition_of(instruction->guard);
  LIST_EACH (result, operands_of(instruction)) {
    for (unsigned part = 0;
         result->role == ROLE_RESULT && result->file == FILE_GENERAL && part < result->count; part++) {
      stretch->origins[result->first + part] = origin;
      stretch->origins[result->first + part].part += part;
    }
  }
}

static void find_origins(const struct code *code, struct value_facts *facts) {
  struct stretch stretch = {0};
  unsigned register_count = code_register_count(code);
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (code_is_branch_target(code, index)) {
      stretch.first = index;
      stretch.known = 0;
    }
    facts[index].known = stretch.known;
    bool is_global_store = instruction->mnemonic == OP_STG || facts[index].address_is_global;
    facts[index].copied_load = is_global_store ? copied_load_of(code, &stretch, index) : NO_LOAD;
    if (predicate_is_never_true(instruction->guard)) continue;
    set_origins(&stretch, instruction, index,
                common_origin(&stretch, instruction, &facts[index].sources_share_origin));
    conditions changed = conditions_written_by(instruction);
    if (changed) forget_conditions(&stretch, changed, register_count);
    if (instruction_leaves_if_guard_holds(instruction))
      stretch.known |= conditions_negated(condition_of(instruction->guard));
  }
}

struct value_facts *value_facts_find(const struct code *code, bool is_kernel) {
  struct value_facts *facts = memory_zeroed(code->count * sizeof *facts);
  find_suspects(code, is_kernel, facts);
  find_origins(code, facts);
  return facts;
}
