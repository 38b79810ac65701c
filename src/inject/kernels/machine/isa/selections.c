#include "inject/kernels/machine/isa/selections.h"

#include "inject/kernels/machine/isa/memory_access.h"

// What the assembler adds is much shorter than this.
enum { LONGEST_SELECTION = 128 };

static const struct selection DECISION = {.decides = true, .join = NO_BLOCK};
static const struct selection UNKNOWN = {.join = NO_BLOCK};

static bool calls_function(const struct instruction *instruction) {
  return instruction->traits & TRAIT_RETURNS_HERE ||
         (instruction->control == CONTROL_OUTSIDE_CALL && !(instruction->traits & TRAIT_SYSTEM_CALL));
}

static bool ends_with_call(const struct code *code, uint32_t block) {
  return block != NO_BLOCK && calls_function(code_last_of(code, &code->blocks[block]));
}

static bool writes_memory(const struct code *code, const struct instruction *instruction) {
  struct memory_access access;
  if (!memory_access_of(code->architecture, instruction, &access)) return false;
  const struct memory_side *target = &access.sides[access.side_count - 1];
  return target->operation != MEMORY_LOAD && target->space != MEMORY_LOCAL; // which may be a spill
}

struct selection selection_after(const struct code *code, const struct basic_block *block) {
  // The function may be the slow way of a division, whose call may lie far off.
  if (ends_with_call(code, block->next) || ends_with_call(code, block->target)) return UNKNOWN;
  struct selection selection = {0};
  uint32_t branch = block->first + block->count - 1;
  uint32_t end = branch + 1;
  for (uint32_t index = branch; index < end; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (calls_function(instruction)) return UNKNOWN;
    if (instruction->control == CONTROL_BRANCH) {
      uint32_t target = (uint32_t)(instruction->target / INSTRUCTION_BYTES);
      if (target <= index || target > branch + LONGEST_SELECTION) return DECISION;
      if (target > end) end = target;
    } else if (instruction->control != CONTROL_NEXT || writes_memory(code, instruction)) {
      return DECISION;
    }
    struct register_set written = instruction_writes(instruction);
    register_set_add_all(&selection.written, &written);
  }
  selection.join = code->block_of[end];
  return selection;
}
