#include "inject/kernels/machine/patch/flag_uses.h"

#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/shadow/manifest.h"

static uint32_t uses_of_fence(encoding bits) {
  enum { BIT_SCOPE = 76, SCOPE_BITS = 3, SCOPE_GPU = 2, SCOPE_SYSTEM = 3 };
  uint64_t scope = encoding_field(bits, BIT_SCOPE, SCOPE_BITS);
  if (scope == SCOPE_SYSTEM) return FLAG_ORDERS | FLAG_MAY_SIGNAL;
  return scope >= SCOPE_GPU ? FLAG_ORDERS : 0;
}

static uint32_t uses_of_access(const struct instruction *instruction, const struct memory_access *access,
                               bool may_repeat) {
  const struct memory_side *side = &access->sides[0];
  bool may_be_global = side->space == MEMORY_GLOBAL || side->space == MEMORY_GENERIC;
  if (access->shape != SHAPE_PLAIN || !may_be_global || !access->is_strong) return 0;
  uint32_t waits = may_repeat ? FLAG_ORDERS | FLAG_MAY_WAIT : 0;
  if (side->operation == MEMORY_LOAD) return FLAG_ORDERS | waits;
  if (side->operation == MEMORY_STORE) return FLAG_ORDERS | FLAG_MAY_SIGNAL;

  uint32_t uses = access->result == RZ ? 0 : waits;
  if (access->is_compare_and_swap || memory_access_is_exchange(instruction, access)) uses |= FLAG_ORDERS;
  return uses;
}

// The functions inside a section may be called in a loop.
static bool calls_inner_function(const struct code *code) {
  for (uint32_t index = 0; index < code->count; index++) {
    uint16_t traits = code->instructions[index].traits;
    if ((traits & TRAIT_RETURNS_HERE) && !(traits & TRAIT_CALLS_SLOW_WAY)) return true;
  }
  return false;
}

// Every loop has a branch backwards over each of its instructions. So this goes backwards too, and keeps the
// lowest target of the branches that it has passed.
uint32_t flag_uses_in_code(const struct code *code, bool is_kernel) {
  int64_t loops_start = is_kernel && !calls_inner_function(code) ? INT64_MAX : 0;
  uint32_t uses = 0;
  for (uint32_t left = code->count; left > 0; left--) {
    const struct instruction *instruction = &code->instructions[left - 1];
    bool has_target = instruction->control == CONTROL_BRANCH || instruction->control == CONTROL_CALL;
    if (has_target && instruction->target < loops_start) loops_start = instruction->target;
    if (instruction->control == CONTROL_INDIRECT_BRANCH) loops_start = 0;

    bool may_repeat = loops_start <= (int64_t)(left - 1) * INSTRUCTION_BYTES;
    struct memory_access access;
    if (instruction->mnemonic == OP_MEMBAR)
      uses |= uses_of_fence(instruction->bits);
    else if ((instruction->traits & TRAIT_ACCESSES_MEMORY) &&
             memory_access_of(code->architecture, instruction, &access))
      uses |= uses_of_access(instruction, &access, may_repeat);
  }
  return uses;
}
