#include "inject/kernels/machine/isa/code.h"

#include <stdlib.h>

#include "base/memory.h"
#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/machine/isa/opcodes.h"

// Why a block begins at an instruction.
enum { BEGINS_BLOCK = 1, IS_ENTRY = 2, IS_JOINED = 4 };

static bool is_instruction_offset(const struct code *code, int64_t offset) {
  return offset >= 0 && offset % INSTRUCTION_BYTES == 0 && offset / INSTRUCTION_BYTES < code->count;
}

static bool decode_instructions(const struct code_source *source, struct code *code, struct error *error) {
  for (uint32_t index = 0; index < code->count; index++) {
    struct instruction *instruction = &code->instructions[index];
    unsigned offset = index * INSTRUCTION_BYTES;
    encoding bits = encoding_load(source->text, index);
    if (!instruction_decode(source->architecture, bits, offset, instruction))
      return error_set(error,
                       "it has an instruction that gputally does not know (opcode 0x%03x), at offset 0x%x",
                       (unsigned)encoding_field(bits, BIT_OPCODE, 12), offset);
    if (instruction->traits & TRAIT_HAS_TARGET && !is_instruction_offset(code, instruction->target))
      return error_set(error, "it has a branch that leaves its function, at offset 0x%x", offset);
    LIST_EACH (operand, operands_of(instruction)) register_set_add_operand(&code->used, operand);
    if (instruction->guard.number != PT)
      register_set_add(&code->used, predicate_file(instruction->guard), instruction->guard.number);
  }
  return true;
}

// The compiler moves the return address, as an offset, into a register shortly before a true call.
static bool sets_return_address(const struct code *code, uint32_t call) {
  uint64_t return_offset = (call + UINT64_C(1)) * INSTRUCTION_BYTES;
  for (uint32_t index = call; index-- > 0 && code->instructions[index].control == CONTROL_NEXT;) {
    const struct instruction *move = &code->instructions[index];
    bool is_move = move->mnemonic == OP_MOV || move->mnemonic == OP_IMAD || move->mnemonic == OP_UMOV;
    bool has_immediate = form_of(move->bits) == FORM_IMMEDIATE_B || form_of(move->bits) == FORM_IMMEDIATE_C;
    if (is_move && has_immediate && encoding_field(move->bits, BIT_RB, 32) == return_offset) return true;
    if (move->mnemonic == OP_LEPC && (uint64_t)move->target == return_offset) return true;
  }
  return false;
}

static void classify_calls(const struct code_source *source, struct code *code) {
  uint32_t first_callee = code->count;
  for (uint32_t index = 0; index < code->count; index++) {
    struct instruction *call = &code->instructions[index];
    if (call->control != CONTROL_CALL || !sets_return_address(code, index)) continue;
    call->traits |= TRAIT_RETURNS_HERE;
    for (size_t i = 0; i < source->slow_way_count; i++)
      if (call->target == source->slow_ways[i]) call->traits |= TRAIT_CALLS_SLOW_WAY;
    if (call->target / INSTRUCTION_BYTES < first_callee)
      first_callee = (uint32_t)(call->target / INSTRUCTION_BYTES);
  }
  for (uint32_t index = first_callee; index < code->count; index++) {
    struct register_set written = instruction_writes(&code->instructions[index]);
    register_set_add_all(&code->written_by_callees, &written);
  }
  for (size_t i = 0; i < source->system_call_count; i++) {
    if (!is_instruction_offset(code, source->system_calls[i])) continue;
    struct instruction *call = &code->instructions[source->system_calls[i] / INSTRUCTION_BYTES];
    if (call->control == CONTROL_OUTSIDE_CALL) call->traits |= TRAIT_SYSTEM_CALL;
  }
}

static bool mark_block_starts(const struct code_source *source, struct code *code, uint8_t *starts,
                              struct error *error) {
  starts[0] = BEGINS_BLOCK | IS_ENTRY;
  for (size_t i = 0; i < source->indirect_target_count; i++) {
    if (!is_instruction_offset(code, source->indirect_targets[i]))
      return error_set(error, "it has a jump table that leads out of its function");
    starts[source->indirect_targets[i] / INSTRUCTION_BYTES] = BEGINS_BLOCK | IS_ENTRY;
  }
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (instruction->traits & TRAIT_HAS_TARGET)
      starts[instruction->target / INSTRUCTION_BYTES] |= BEGINS_BLOCK | IS_JOINED;
    if (instruction->control != CONTROL_NEXT) starts[index + 1] |= BEGINS_BLOCK;
    if (instruction->control == CONTROL_CALL || instruction->control == CONTROL_OUTSIDE_CALL)
      starts[index + 1] |= IS_JOINED;
    if (instruction->control == CONTROL_INDIRECT_BRANCH && source->indirect_target_count == 0)
      code->has_unknown_targets = true;
  }
  if (code->has_unknown_targets) memset(starts, BEGINS_BLOCK | IS_ENTRY, code->count);
  return true;
}

static bool may_go_on(const struct instruction *last) {
  return last->control == CONTROL_NEXT || last->control == CONTROL_CALL ||
         last->control == CONTROL_OUTSIDE_CALL || last->traits & TRAIT_CONDITIONAL;
}

static void build_blocks(struct code *code, const uint8_t *starts) {
  size_t count = 0;
  for (uint32_t index = 0; index < code->count; index++) count += starts[index] != 0;
  code->blocks = memory_zeroed((count + 1) * sizeof *code->blocks);
  for (uint32_t index = 0; index < code->count; index++) {
    if (starts[index])
      code->blocks[code->block_count++] = (struct basic_block){
          .first = index, .is_entry = starts[index] & IS_ENTRY, .is_joined = starts[index] & IS_JOINED};
    code->blocks[code->block_count - 1].count++;
    code->block_of[index] = code->block_count - 1;
  }
}

static void link_blocks(struct code *code) {
  bool *is_reached = memory_zeroed(code->block_count + 1);
  for (uint32_t number = 0; number < code->block_count; number++) {
    struct basic_block *block = &code->blocks[number];
    const struct instruction *last = code_last_of(code, block);
    block->next = block->target = NO_BLOCK;
    if (may_go_on(last) && number + 1 < code->block_count) {
      block->next = number + 1;
      is_reached[block->next] = true;
    }
    if (last->control == CONTROL_BRANCH || last->control == CONTROL_CALL) {
      block->target = code->block_of[last->target / INSTRUCTION_BYTES];
      is_reached[block->target] = true;
    }
  }
  // What nothing leads to is padding, or a function that is called through a pointer.
  for (uint32_t number = 0; number < code->block_count; number++)
    code->blocks[number].is_entry |= !is_reached[number];
  free(is_reached);
}

bool code_decode(const struct code_source *source, struct code *code, struct error *error) {
  *code = (struct code){.architecture = source->architecture};
  if (source->size == 0 || source->size % INSTRUCTION_BYTES != 0 || source->size > UINT32_MAX)
    return error_set(error, "its code has %zu bytes, which is not the size of any function", source->size);
  code->count = (uint32_t)(source->size / INSTRUCTION_BYTES);
  code->instructions = memory_resize(NULL, code->count * sizeof *code->instructions);
  code->block_of = memory_resize(NULL, code->count * sizeof *code->block_of);
  if (!decode_instructions(source, code, error)) return false;
  classify_calls(source, code);
  uint8_t *starts = memory_zeroed(code->count + 1);
  bool is_valid = mark_block_starts(source, code, starts, error);
  if (is_valid) {
    build_blocks(code, starts);
    link_blocks(code);
  }
  free(starts);
  return is_valid;
}

static bool is_slow_way(const char *name) {
  static const char PREFIX[] = "__cuda_sm";
  return strncmp(name, PREFIX, sizeof PREFIX - 1) == 0 &&
         (strstr(name, "_slowpath") || strstr(name, "_mediumpath") || strstr(name, "_f64_full"));
}

bool code_decode_function(const struct architecture *architecture, const struct cubin_function *function,
                          struct code *code, struct error *error) {
  LIST(uint32_t) targets = {0}, system_calls = {0}, slow_ways = {0};
  LIST_EACH (jump, function->jumps) *LIST_ADD(targets) = jump->target;
  LIST_EACH (mark, function->marks)
    if (mark->kind == MARK_SYSTEM_CALL) *LIST_ADD(system_calls) = mark->offset;
  LIST_EACH (inner, function->inner_functions)
    if (is_slow_way(inner->name)) *LIST_ADD(slow_ways) = inner->offset;
  struct code_source source = {.architecture = architecture,
                               .text = function->text.text,
                               .size = function->text.length,
                               .indirect_targets = targets.items,
                               .indirect_target_count = targets.count,
                               .system_calls = system_calls.items,
                               .system_call_count = system_calls.count,
                               .slow_ways = slow_ways.items,
                               .slow_way_count = slow_ways.count};
  bool is_decoded = code_decode(&source, code, error);
  code->function = function;
  free(targets.items);
  free(system_calls.items);
  free(slow_ways.items);
  return is_decoded;
}

unsigned code_register_count(const struct code *code) {
  unsigned count = RZ;
  while (count > 0 && !register_set_has(&code->used, FILE_GENERAL, count - 1)) count--;
  return count;
}

struct register_set code_changed_by_call(const struct code *code, const struct instruction *call) {
  if (call->control == CONTROL_CALL) return code->written_by_callees;
  // A call through a pointer may lead to a function in this text, which keeps to no convention.
  if (call->traits & TRAIT_POSITION_DEPENDENT) return code->used;
  // Otherwise results come back in R4 to R15.
  struct register_set results = {0};
  register_set_add_run(&results, FILE_GENERAL, 4, 12);
  return results;
}

const struct cubin_function *code_callee(const struct code *code, uint32_t index) {
  if (!code->function) return NULL;
  LIST_EACH (relocation, code->function->relocations)
    if (relocation->offset == index * INSTRUCTION_BYTES && cubin_relocation_is_call(relocation))
      return relocation->function;
  return NULL;
}

void code_free(struct code *code) {
  free(code->instructions);
  free(code->blocks);
  free(code->block_of);
  *code = (struct code){0};
}

bool code_is_branch_target(const struct code *code, uint32_t index) {
  const struct basic_block *block = &code->blocks[code->block_of[index]];
  return block->first == index && (block->is_entry || block->is_joined);
}

static bool is_in_inner_function(const struct cubin_function *function, int64_t offset) {
  LIST_EACH (inner, function->inner_functions)
    if (offset >= inner->offset && offset - inner->offset < inner->bytes) return !is_slow_way(inner->name);
  return false;
}

// Each cycle of calls has one that leads backwards, or one through a pointer.
bool code_may_recurse(const struct code *code) {
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *call = &code->instructions[index];
    int64_t offset = (int64_t)index * INSTRUCTION_BYTES;
    if (call->control == CONTROL_OUTSIDE_CALL && is_in_inner_function(code->function, offset)) return true;
    if (call->traits & TRAIT_RETURNS_HERE && call->target <= offset &&
        is_in_inner_function(code->function, call->target))
      return true;
  }
  return false;
}
