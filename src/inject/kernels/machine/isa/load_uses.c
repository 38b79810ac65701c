// The code is walked backwards until nothing changes, as in ptx/effects.c. The assembler turns short branches
// into guards, so here an effect may also depend on predicates: `@P0 LDG` matters if `@P0 STG` is sure to
// follow.
#include "inject/kernels/machine/isa/load_uses.h"

#include "base/memory.h"
#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/isa/selections.h"
#include "inject/kernels/machine/isa/value_flows.h"

#include <stdlib.h>

// The least that is sure to become of a register's present value, from weak to strong.
enum strength {
  MAY_BE_DROPPED,
  IS_STORED, // as it is, in global memory
  IS_ADDED,  // into an integer that is stored. Unless it is masked first, that counts as computing.
  MATTERS,
};

struct effect {
  uint32_t strength : 2;
  conditions needs : 30; // it is sure only if these hold
};

static const struct effect NO_EFFECT = {MAY_BE_DROPPED, 0};
static const struct effect STRONGEST = {MATTERS, 0};

// A function that would need more than this for its blocks is not examined, and nothing is sure in it.
enum { MOST_BYTES_FOR_BLOCKS = 256 << 20 };

static bool are_equal(struct effect a, struct effect b) {
  return a.strength == b.strength && a.needs == b.needs;
}

static struct effect only_if(struct effect effect, conditions more) {
  conditions needs = effect.needs | more;
  if (effect.strength == MAY_BE_DROPPED || needs & conditions_negated(needs)) return NO_EFFECT;
  return (struct effect){effect.strength, needs};
}

static struct effect given(struct effect effect, conditions known) {
  if (effect.needs & conditions_negated(known)) return NO_EFFECT;
  return (struct effect){effect.strength, effect.needs & ~known};
}

// Control may take either of two ways.
static struct effect weaker_of(struct effect a, struct effect b) {
  return a.strength < b.strength ? only_if(a, b.needs) : only_if(b, a.needs);
}

// A condition chooses between two ways.
static struct effect chosen_by(conditions condition, struct effect if_true, struct effect if_false) {
  conditions negation = conditions_negated(condition);
  if_true = given(if_true, condition);
  if_false = given(if_false, negation);
  struct effect on_both = weaker_of(if_true, if_false);
  if (on_both.strength != MAY_BE_DROPPED) return on_both;
  return if_true.strength >= if_false.strength ? only_if(if_true, condition) : only_if(if_false, negation);
}

// A value has two uses, of which we can remember one.
static struct effect better_of(struct effect a, struct effect b) {
  bool count_alike = a.strength == b.strength || (a.strength >= IS_ADDED && b.strength >= IS_ADDED);
  if (count_alike && a.needs != b.needs)
    return __builtin_popcount(a.needs) <= __builtin_popcount(b.needs) ? a : b;
  return a.strength >= b.strength ? a : b;
}

static struct effect effect_of_flow(enum value_flow_kind kind, struct effect of_result) {
  static const uint8_t STRENGTHS[][MATTERS + 1] = {
      [VALUE_COPIED] = {MAY_BE_DROPPED, IS_STORED, IS_ADDED, MATTERS},
      [VALUE_MASKED] = {MAY_BE_DROPPED, IS_STORED, IS_STORED, MATTERS},
      [VALUE_ADDED] = {MAY_BE_DROPPED, IS_ADDED, IS_ADDED, MATTERS},
      [VALUE_COMPUTED] = {MAY_BE_DROPPED, MATTERS, MATTERS, MATTERS},
  };
  if (kind == VALUE_STORED) return (struct effect){IS_STORED, 0};
  if (kind == VALUE_DECIDES) return STRONGEST;
  return (struct effect){STRENGTHS[kind][of_result.strength], of_result.needs};
}

// With -G even atomicAdd is a chain of calls. So a kernel's short callees are examined too, up to this many
// instructions in all.
enum { LONGEST_CALLEE = 128, MOST_INSTRUCTIONS_OF_CALLEES = 4096, MOST_CALL_DEPTH = 3 };
enum { FIRST_ARGUMENT = 4, ARGUMENT_COUNT = 12 }; // the registers in which a call passes values

// What a function is sure to do with its arguments, whatever becomes of its result.
struct arguments {
  uint8_t strengths[ARGUMENT_COUNT];
};

struct callee_budget {
  size_t instructions;
  unsigned depth;
};

// Effects are kept for the predicates, and after those for the general registers that the code names.
struct walk {
  const struct code *code;
  const struct value_facts *facts;
  struct selection *selections; // for each block
  struct arguments *arguments;  // for each block that ends with a call
  struct load_use *uses;
  size_t place_count;
  struct effect *at_blocks; // `place_count` for each block, at its start
  struct effect effects[PT + RZ];
  conditions mentioned; // at least those that any of `effects` needs
};

static bool is_followed(const struct operand *operand) {
  return operand->file == FILE_GENERAL || operand->file == FILE_PREDICATE;
}

static unsigned place_of(const struct operand *operand) {
  return operand->file == FILE_GENERAL ? PT + operand->first : operand->first;
}

static const struct effect *effects_at(const struct walk *walk, uint32_t block) {
  static const struct effect NO_EFFECTS[PT + RZ];
  return block == NO_BLOCK ? NO_EFFECTS : &walk->at_blocks[block * walk->place_count];
}

static void set_effect(struct walk *walk, unsigned place, struct effect effect) {
  walk->effects[place] = effect;
  walk->mentioned |= effect.needs;
}

static void add_effect_of_guard(struct walk *walk, struct predicate guard, struct effect effect) {
  if (guard.number != PT && !guard.is_uniform)
    set_effect(walk, guard.number, better_of(walk->effects[guard.number], effect));
}

static void forget_conditions(struct walk *walk, conditions changed) {
  if (!(walk->mentioned & changed)) return;
  walk->mentioned &= ~changed;
  for (size_t place = 0; place < walk->place_count; place++)
    if (walk->effects[place].needs & changed) walk->effects[place] = NO_EFFECT;
}

static void note_load(struct walk *walk, uint32_t index) {
  const struct instruction *load = &walk->code->instructions[index];
  struct memory_access access;
  if (!memory_access_of(walk->code->architecture, load, &access) || access.shape != SHAPE_PLAIN) return;
  conditions holding = walk->facts[index].known | condition_of(load->guard) | condition_of(access.condition);
  uint8_t mattering = 0;
  for (unsigned part = 0; 4 * part < access.size && access.result + part < RZ; part++) {
    struct effect effect = walk->effects[PT + access.result + part];
    if (effect.strength >= IS_ADDED && !(effect.needs & ~holding)) mattering |= 1U << part;
  }
  walk->uses[index].mattering_registers = mattering;
}

// The results' earlier values end here, unless the guard is false. Gives the best effect of their new ones.
static struct effect step_over_results(struct walk *walk, const struct instruction *instruction,
                                       conditions guard) {
  struct effect best = NO_EFFECT;
  LIST_EACH (result, operands_of(instruction)) {
    if (result->role != ROLE_RESULT || !is_followed(result)) continue;
    for (unsigned place = place_of(result); place < place_of(result) + result->count; place++) {
      best = better_of(best, given(walk->effects[place], guard));
      set_effect(walk, place, guard ? only_if(walk->effects[place], conditions_negated(guard)) : NO_EFFECT);
    }
  }
  return best;
}

static void step_over_sources(struct walk *walk, uint32_t index, conditions guard, struct effect of_result) {
  struct value_flows flows;
  value_flows_of(walk->code, &walk->code->instructions[index], walk->facts[index], &flows);
  for (const struct value_flow *flow = flows.items; flow < flows.items + flows.count; flow++) {
    if (predicate_is_never_true(flow->condition)) continue;
    conditions needs = guard | condition_of(flow->condition);
    struct effect effect = only_if(effect_of_flow(flow->kind, of_result), needs);
    if (effect.strength == MAY_BE_DROPPED) continue;
    for (unsigned part = 0; part < flow->source.count; part++) {
      unsigned place = place_of(&flow->source) + part;
      struct effect earlier = walk->effects[place];
      // Uses under a condition and under its negation add up to a sure one.
      struct effect together = __builtin_popcount(needs) == 1 ? chosen_by(needs, effect, earlier) : NO_EFFECT;
      set_effect(walk, place, better_of(together, better_of(earlier, effect)));
    }
  }
}

// Turns the effects that hold after an instruction into those that hold before it.
static void step_over(struct walk *walk, uint32_t index) {
  const struct instruction *instruction = &walk->code->instructions[index];
  if (instruction->control != CONTROL_NEXT || predicate_is_never_true(instruction->guard)) return;
  forget_conditions(walk, conditions_written_by(instruction));
  bool accesses_memory = instruction->traits & TRAIT_ACCESSES_MEMORY;
  if (accesses_memory) note_load(walk, index);
  conditions guard = condition_of(instruction->guard);
  struct effect of_result = step_over_results(walk, instruction, guard);
  if (of_result.strength == MAY_BE_DROPPED && !accesses_memory) return;
  step_over_sources(walk, index, guard, of_result);

  // A guard on an instruction that only sets registers selects their values. One on a store is a branch.
  struct memory_access access;
  bool writes_memory = guard && memory_access_of(walk->code->architecture, instruction, &access) &&
                       access.shape == SHAPE_PLAIN && access.sides[0].operation != MEMORY_LOAD &&
                       access.sides[0].space != MEMORY_LOCAL;
  add_effect_of_guard(walk, instruction->guard,
                      effect_of_flow(writes_memory ? VALUE_DECIDES : VALUE_COMPUTED, of_result));
}

static void start_from(struct walk *walk, uint32_t block) {
  const struct effect *effects = effects_at(walk, block);
  for (unsigned place = 0; place < walk->place_count; place++) set_effect(walk, place, effects[place]);
}

static void start_from_both(struct walk *walk, const struct basic_block *block, conditions to_target) {
  const struct effect *at_target = effects_at(walk, block->target);
  const struct effect *at_next = effects_at(walk, block->next);
  for (unsigned place = 0; place < walk->place_count; place++) {
    struct effect a = at_target[place], b = at_next[place];
    if (are_equal(a, b))
      set_effect(walk, place, a);
    else
      set_effect(walk, place, to_target ? chosen_by(to_target, a, b) : weaker_of(a, b));
  }
}

// Values that the callee leaves alone go on. Its results are not followed back to its arguments.
static void step_over_call(struct walk *walk, const struct basic_block *block,
                           const struct instruction *call) {
  start_from(walk, block->next);
  forget_conditions(walk, conditions_written_by(call));
  struct register_set changed = code_changed_by_call(walk->code, call);
  for (unsigned place = 0; place < walk->place_count; place++)
    if (place < PT || register_set_has(&changed, FILE_GENERAL, place - PT)) walk->effects[place] = NO_EFFECT;
  const struct arguments *arguments = &walk->arguments[block - walk->code->blocks];
  for (unsigned i = 0; i < ARGUMENT_COUNT && PT + FIRST_ARGUMENT + i < walk->place_count; i++)
    if (arguments->strengths[i] != MAY_BE_DROPPED)
      walk->effects[PT + FIRST_ARGUMENT + i] = (struct effect){arguments->strengths[i], 0};
}

static bool ends_with(const struct walk *walk, uint32_t block, enum instruction_trait trait) {
  return block != NO_BLOCK && code_last_of(walk->code, &walk->code->blocks[block])->traits & trait;
}

// The best effect of the values that a branch chooses between.
static struct effect effect_of_selection(const struct walk *walk, const struct selection *selection) {
  const struct effect *at_join = effects_at(walk, selection->join);
  struct effect best = NO_EFFECT;
  for (unsigned place = PT; place < walk->place_count; place++)
    if (!at_join[place].needs && register_set_has(&selection->written, FILE_GENERAL, place - PT))
      best = better_of(best, at_join[place]);
  return best;
}

// The slow way of a division or a root makes its result from the same values as the usual way does.
static void step_over_branch(struct walk *walk, const struct basic_block *block,
                             const struct instruction *branch) {
  if (ends_with(walk, block->target, TRAIT_CALLS_SLOW_WAY)) {
    start_from(walk, block->next);
  } else if (ends_with(walk, block->next, TRAIT_CALLS_SLOW_WAY)) {
    start_from(walk, block->target);
  } else if (!instruction_leaves_if_guard_holds(branch)) {
    start_from_both(walk, block, 0);
  } else {
    start_from_both(walk, block, condition_of(branch->guard));
    const struct selection *selection = &walk->selections[block - walk->code->blocks];
    enum value_flow_kind kind = selection->decides ? VALUE_DECIDES : VALUE_COMPUTED;
    add_effect_of_guard(walk, branch->guard, effect_of_flow(kind, effect_of_selection(walk, selection)));
  }
}

// A trap that is branched round, like the test for a stack overflow that begins each function with -G. It
// ends the kernel, so no value is dropped there that a correct program would have kept.
static bool is_skipped_trap(const struct code *code, const struct basic_block *block) {
  return block->count == 1 && code_last_of(code, block)->mnemonic == OP_BPT && !block->is_joined &&
         block > code->blocks && block->next != NO_BLOCK && block[-1].target == block->next;
}

// Sets the effects that hold before the block's last instruction passes control on.
static void step_over_exit(struct walk *walk, const struct basic_block *block) {
  const struct instruction *last = code_last_of(walk->code, block);
  walk->mentioned = 0;
  if (last->control == CONTROL_NEXT || last->mnemonic == OP_WARPSYNC || is_skipped_trap(walk->code, block))
    start_from(walk, block->next);
  else if (last->control == CONTROL_OUTSIDE_CALL || last->traits & TRAIT_RETURNS_HERE)
    step_over_call(walk, block, last);
  else if (last->traits & TRAIT_CONDITIONAL)
    step_over_branch(walk, block, last);
  else
    start_from(walk, block->target);
}

// Whether the effects at its start have changed.
static bool walk_block(struct walk *walk, uint32_t number) {
  const struct basic_block *block = &walk->code->blocks[number];
  step_over_exit(walk, block);
  for (uint32_t index = block->first + block->count; index-- > block->first;) step_over(walk, index);
  struct effect *at_start = &walk->at_blocks[number * walk->place_count];
  bool has_changed = false;
  for (size_t place = 0; place < walk->place_count; place++) {
    struct effect weaker = walk->effects[place];
    if (!are_equal(at_start[place], STRONGEST)) weaker = weaker_of(at_start[place], weaker);
    has_changed |= !are_equal(weaker, at_start[place]);
    at_start[place] = weaker;
  }
  return has_changed;
}

// Each block starts with the strongest effects, which the walks weaken. No walk would ever weaken those of
// a loop that has no way out, so only blocks that can reach an end start so.
static void assume_strongest(struct walk *walk) {
  const struct code *code = walk->code;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (uint32_t number = code->block_count; number-- > 0;) {
      const struct basic_block *block = &code->blocks[number];
      enum control_flow control = code_last_of(code, block)->control;
      bool reaches_end = control == CONTROL_EXIT || control == CONTROL_RETURN ||
                         control == CONTROL_INDIRECT_BRANCH || effects_at(walk, block->next)->strength ||
                         (control == CONTROL_BRANCH && effects_at(walk, block->target)->strength);
      if (!reaches_end || effects_at(walk, number)->strength) continue;
      for (size_t place = 0; place < walk->place_count; place++)
        walk->at_blocks[number * walk->place_count + place] = STRONGEST;
      has_changed = true;
    }
  }
}

static void walk_until_settled(struct walk *walk) {
  const struct code *code = walk->code;
  // Walks are numbered. A block is walked again if a block after it has changed since its own last walk.
  uint64_t *walked_at = memory_zeroed(code->block_count * sizeof *walked_at);
  uint64_t *changed_at = memory_zeroed(code->block_count * sizeof *changed_at);
  uint64_t walks = 0;
  for (bool has_walked = true; has_walked;) {
    has_walked = false;
    for (uint32_t number = code->block_count; number-- > 0;) {
      const struct basic_block *block = &code->blocks[number];
      uint32_t later_blocks[] = {block->next, block->target, walk->selections[number].join};
      bool is_stale = !walked_at[number];
      for (size_t i = 0; i < COUNT_OF(later_blocks); i++)
        is_stale |= later_blocks[i] != NO_BLOCK && changed_at[later_blocks[i]] >= walked_at[number];
      if (!is_stale) continue;
      walked_at[number] = ++walks;
      if (walk_block(walk, number)) changed_at[number] = walks;
      has_walked = true;
    }
  }
  free(walked_at);
  free(changed_at);
}

static struct selection *find_selections(const struct code *code) {
  struct selection *selections = memory_zeroed(code->block_count * sizeof *selections);
  for (uint32_t number = 0; number < code->block_count; number++) {
    const struct basic_block *block = &code->blocks[number];
    selections[number].join = NO_BLOCK;
    if (code_last_of(code, block)->traits & TRAIT_CONDITIONAL)
      selections[number] = selection_after(code, block);
  }
  return selections;
}

static struct arguments examine(const struct code *code, bool is_kernel, struct callee_budget *budget,
                                struct load_use *uses);

static struct arguments examine_callee(const struct code *caller, uint32_t call,
                                       struct callee_budget *budget) {
  struct arguments arguments = {0};
  const struct instruction *instruction = &caller->instructions[call];
  if (instruction->control != CONTROL_OUTSIDE_CALL || instruction->traits & TRAIT_CONDITIONAL ||
      budget->instructions < LONGEST_CALLEE || budget->depth == 0)
    return arguments;
  const struct cubin_function *callee = code_callee(caller, call);
  // The assembler's own functions branch on their operands, as the slow way of a division does.
  if (!callee || strncmp(callee->name, "__cuda_sm", strlen("__cuda_sm")) == 0) return arguments;
  if (callee->text.length > (size_t)LONGEST_CALLEE * INSTRUCTION_BYTES) return arguments;
  struct code code;
  struct error error;
  if (code_decode_function(caller->architecture, callee, &code, &error)) {
    struct load_use unused[LONGEST_CALLEE];
    budget->instructions -= code.count;
    budget->depth--;
    arguments = examine(&code, false, budget, unused);
    budget->depth++;
  }
  code_free(&code);
  return arguments;
}

static struct arguments examine(const struct code *code, bool is_kernel, struct callee_budget *budget,
                                struct load_use *uses) {
  struct arguments own = {0};
  struct value_facts *facts = value_facts_find(code, is_kernel);
  for (uint32_t index = 0; index < code->count; index++)
    uses[index] = (struct load_use){.copied_load = facts[index].copied_load};
  struct walk walk = {
      .code = code, .facts = facts, .uses = uses, .place_count = PT + code_register_count(code)};
  size_t bytes = code->block_count * walk.place_count * sizeof *walk.at_blocks;
  if (bytes <= MOST_BYTES_FOR_BLOCKS) {
    walk.at_blocks = memory_zeroed(bytes);
    walk.selections = find_selections(code);
    walk.arguments = memory_zeroed(code->block_count * sizeof *walk.arguments);
    for (uint32_t number = 0; number < code->block_count; number++)
      walk.arguments[number] =
          examine_callee(code, code->blocks[number].first + code->blocks[number].count - 1, budget);
    assume_strongest(&walk);
    walk_until_settled(&walk);
    for (unsigned i = 0; i < ARGUMENT_COUNT && PT + FIRST_ARGUMENT + i < walk.place_count; i++) {
      struct effect effect = effects_at(&walk, 0)[PT + FIRST_ARGUMENT + i];
      if (!effect.needs) own.strengths[i] = effect.strength;
    }
    free(walk.at_blocks);
    free(walk.selections);
    free(walk.arguments);
  }
  free(facts);
  return own;
}

struct load_use *load_uses_find(const struct code *code, bool is_kernel) {
  struct load_use *uses = memory_zeroed(code->count * sizeof *uses);
  struct callee_budget budget = {is_kernel ? MOST_INSTRUCTIONS_OF_CALLEES : 0, MOST_CALL_DEPTH};
  examine(code, is_kernel, &budget, uses);
  return uses;
}
