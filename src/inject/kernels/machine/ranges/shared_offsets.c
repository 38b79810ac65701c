#include "inject/kernels/machine/ranges/shared_offsets.h"

#include "base/memory.h"
#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/ranges/knowledge.h"

#include <stdlib.h>

// Each basic block takes about 10 kB, so larger functions are not analysed.
enum { MOST_BLOCKS = 4000 };
enum { MOST_ALIGNMENT_BITS = 4 };

struct analysis {
  const struct code *code;
  uint32_t most_threads;
  struct knowledge **at_start; // by block; NULL until a way to it is found
  bool *is_due;
  struct shared_offsets *offsets;
};

static void reach(struct analysis *analysis, uint32_t from, uint32_t to, const struct knowledge *knowledge) {
  if (to == NO_BLOCK) return;
  if (analysis->at_start[to]) {
    analysis->is_due[to] |= knowledge_merge(analysis->at_start[to], knowledge, to <= from);
    return;
  }
  analysis->at_start[to] = memory_resize(NULL, sizeof *knowledge);
  *analysis->at_start[to] = *knowledge;
  analysis->is_due[to] = true;
}

static struct shared_offsets offsets_of(const struct knowledge *knowledge,
                                        const struct memory_address *address, struct predicate guard) {
  struct estimate base = knowledge_read(knowledge, FILE_GENERAL, address->base, guard).estimate;
  struct estimate uniform = knowledge_read(knowledge, FILE_UNIFORM, address->uniform, guard).estimate;
  struct estimate sum = estimate_sum(estimate_times(base, address->scale), uniform);
  sum = estimate_sum(sum, estimate_of_constant((uint32_t)address->offset));
  struct interval threads = knowledge_threads_where(knowledge, guard);
  if (threads.lowest > threads.highest) return (struct shared_offsets){0};
  struct interval values = estimate_values(sum, threads);
  unsigned alignment_bits = sum.zero_bits < MOST_ALIGNMENT_BITS ? sum.zero_bits : MOST_ALIGNMENT_BITS;
  return (struct shared_offsets){(uint32_t)values.lowest, (uint32_t)values.highest, 1U << alignment_bits};
}

// The last visit to a block knows least, so its answers are those that stay.
static void note_access(struct analysis *analysis, const struct knowledge *knowledge, uint32_t index) {
  const struct instruction *instruction = &analysis->code->instructions[index];
  struct memory_access access;
  if (!(instruction->traits & TRAIT_ACCESSES_MEMORY) ||
      !memory_access_of(analysis->code->architecture, instruction, &access) || access.shape == SHAPE_BULK)
    return;
  for (unsigned side = 0; side < access.side_count; side++)
    if (access.sides[side].space == MEMORY_SHARED)
      analysis->offsets[index] = offsets_of(knowledge, &access.sides[side].address, instruction->guard);
}

// Whether its guard alone decides which way each thread goes.
static bool follows_its_guard(const struct instruction *instruction) {
  enum { BIT_BRANCH_MODE = 32 }; // such as a branch that all take if any wants to
  if (instruction->mnemonic != OP_BRA && instruction->mnemonic != OP_EXIT) return false;
  return !instruction->operand_count && encoding_field(instruction->bits, BIT_PREDICATE_IN, 4) == PT &&
         !encoding_field(instruction->bits, BIT_BRANCH_MODE, 2) &&
         !encoding_field(instruction->bits, BIT_PREDICATE_OUT_2, 3);
}

static void visit(struct analysis *analysis, uint32_t number, struct knowledge *knowledge) {
  const struct code *code = analysis->code;
  const struct basic_block *block = &code->blocks[number];
  *knowledge = *analysis->at_start[number];
  for (uint32_t index = block->first; index < block->first + block->count; index++) {
    note_access(analysis, knowledge, index);
    knowledge_pass(knowledge, &code->instructions[index], analysis->most_threads);
  }

  const struct instruction *last = code_last_of(code, block);
  struct interval passing_threads = knowledge->threads;
  if (follows_its_guard(last)) {
    struct predicate passes = last->guard;
    passes.is_negated = !passes.is_negated;
    passing_threads = knowledge_threads_where(knowledge, passes);
    knowledge->threads = knowledge_threads_where(knowledge, last->guard);
  }
  reach(analysis, number, block->target, knowledge);
  knowledge->threads = passing_threads;
  if (last->control == CONTROL_CALL || last->control == CONTROL_OUTSIDE_CALL)
    knowledge_reset(knowledge, analysis->most_threads);
  reach(analysis, number, block->next, knowledge);
}

static void analyse(struct analysis *analysis) {
  const struct code *code = analysis->code;
  struct knowledge *knowledge = NEW(struct knowledge);
  knowledge_reset(knowledge, analysis->most_threads);
  for (uint32_t number = 0; number < code->block_count; number++)
    if (number == 0 || code->blocks[number].is_entry) reach(analysis, number, number, knowledge);
  for (bool has_visited = true; has_visited;) {
    has_visited = false;
    for (uint32_t number = 0; number < code->block_count; number++) {
      if (!analysis->is_due[number]) continue;
      analysis->is_due[number] = false;
      visit(analysis, number, knowledge);
      has_visited = true;
    }
  }
  free(knowledge);
}

struct shared_offsets *shared_offsets_find(const struct code *code, uint32_t most_threads) {
  struct shared_offsets *offsets = memory_zeroed((code->count + 1) * sizeof *offsets);
  if (code->block_count > MOST_BLOCKS) return offsets;
  struct analysis analysis = {
      .code = code,
      .most_threads = most_threads,
      .at_start = memory_zeroed((code->block_count + 1) * sizeof(struct knowledge *)),
      .is_due = memory_zeroed(code->block_count + 1),
      .offsets = offsets,
  };
  analyse(&analysis);
  for (uint32_t number = 0; number < code->block_count; number++) free(analysis.at_start[number]);
  free(analysis.at_start);
  free(analysis.is_due);
  return offsets;
}
