#include "inject/kernels/machine/isa/pending.h"

#include <stdlib.h>

#include "base/memory.h"

enum { ALL_SCOREBOARDS = (1 << SCOREBOARD_COUNT) - 1 };

// DEPBAR waits for a list of scoreboards, and until one more has at most so many instructions in flight.
static unsigned awaited_scoreboards(const struct instruction *instruction) {
  encoding bits = instruction->bits;
  unsigned awaited = schedule_of(bits).wait_mask;
  if (instruction->mnemonic == OP_DEPBAR && predicate_is_always_true(instruction->guard)) {
    awaited |= encoding_field(bits, 32, SCOREBOARD_COUNT);
    if (encoding_field(bits, 47, 1) && encoding_field(bits, 38, 6) == 0)
      awaited |= 1U << encoding_field(bits, 44, 3);
  }
  return awaited & ALL_SCOREBOARDS;
}

static void add_pending(struct pending *pending, struct register_set *sets, unsigned scoreboard,
                        const struct register_set *registers) {
  if (scoreboard < SCOREBOARD_COUNT)
    pending->scoreboards |= 1U << scoreboard;
  else
    scoreboard = WITHOUT_SCOREBOARD;
  register_set_add_all(&sets[scoreboard], registers);
}

// However the compiler has made sure of it, a register that it reads has arrived, and one that it writes is
// no longer awaited. That does not hold under a guard, which may exclude the threads of the earlier
// instruction.
static void settle(struct pending *pending, const struct instruction *instruction) {
  LIST_EACH (operand, operands_of(instruction)) {
    bool is_written = operand->role == ROLE_RESULT;
    if (!is_written && instruction->traits & TRAIT_MAY_READ_FEWER) continue;
    for (unsigned left = pending->scoreboards | 1U << WITHOUT_SCOREBOARD; left; left &= left - 1) {
      unsigned scoreboard = (unsigned)__builtin_ctz(left);
      register_set_remove_operand(&pending->writes[scoreboard], operand);
      if (is_written) register_set_remove_operand(&pending->reads[scoreboard], operand);
    }
  }
}

void pending_pass(struct pending *pending, const struct instruction *instruction) {
  unsigned awaited = awaited_scoreboards(instruction) & pending->scoreboards;
  pending->scoreboards &= ~awaited;
  for (; awaited; awaited &= awaited - 1) {
    unsigned scoreboard = (unsigned)__builtin_ctz(awaited);
    pending->writes[scoreboard] = pending->reads[scoreboard] = (struct register_set){0};
  }

  if (predicate_is_always_true(instruction->guard)) settle(pending, instruction);
  if (instruction->control == CONTROL_OUTSIDE_CALL) pending->scoreboards = ALL_SCOREBOARDS;

  struct schedule schedule = schedule_of(instruction->bits);
  bool has_scoreboard =
      schedule.write_scoreboard != NO_SCOREBOARD || schedule.read_scoreboard != NO_SCOREBOARD;
  if (!has_scoreboard && !(instruction->traits & TRAIT_VARIABLE_LATENCY)) return;
  struct register_set reads = instruction_reads(instruction);
  struct register_set writes = instruction_writes(instruction);
  // Predicates and barriers are read as an instruction is issued.
  reads.words[FIRST_PREDICATE_SLOT / 64] = 0;
  add_pending(pending, pending->writes, schedule.write_scoreboard, &writes);
  // Once the results have arrived, the sources have been read.
  bool has_read_scoreboard = schedule.read_scoreboard != NO_SCOREBOARD;
  add_pending(pending, pending->reads,
              has_read_scoreboard ? schedule.read_scoreboard : schedule.write_scoreboard, &reads);
}

// Whether that added anything.
static bool merge(struct pending *into, const struct pending *from) {
  uint64_t added = from->scoreboards & ~into->scoreboards;
  into->scoreboards |= from->scoreboards;
  for (unsigned left = from->scoreboards | 1U << WITHOUT_SCOREBOARD; left; left &= left - 1) {
    unsigned scoreboard = (unsigned)__builtin_ctz(left);
    added |= register_set_grow(&into->writes[scoreboard], &from->writes[scoreboard]);
    added |= register_set_grow(&into->reads[scoreboard], &from->reads[scoreboard]);
  }
  return added != 0;
}

struct search {
  const struct code *code;
  struct pending *at_blocks;
  bool *is_stale;             // for each block: its start has changed since it was last passed
  struct pending at_returns;  // reaches the instruction after any call
  struct pending at_indirect; // reaches any entry
};

static bool reach(struct search *search, uint32_t block, const struct pending *state) {
  if (block == NO_BLOCK || !merge(&search->at_blocks[block], state)) return false;
  search->is_stale[block] = true;
  return true;
}

// Whether anything has changed.
static bool pass_block(struct search *search, uint32_t number) {
  const struct basic_block *block = &search->code->blocks[number];
  struct pending state = search->at_blocks[number];
  search->is_stale[number] = false;
  for (uint32_t index = block->first; index < block->first + block->count; index++)
    pending_pass(&state, &search->code->instructions[index]);
  bool has_changed = reach(search, block->next, &state);
  has_changed |= reach(search, block->target, &state);
  enum control_flow control = code_last_of(search->code, block)->control;
  if (control == CONTROL_RETURN) has_changed |= merge(&search->at_returns, &state);
  if (control == CONTROL_INDIRECT_BRANCH || control == CONTROL_OUTSIDE_CALL)
    has_changed |= merge(&search->at_indirect, &state);
  return has_changed;
}

struct pending *pending_at_blocks(const struct code *code, bool is_kernel) {
  struct search search = {.code = code,
                          .at_blocks = memory_zeroed(code->block_count * sizeof *search.at_blocks),
                          .is_stale = memory_zeroed(code->block_count)};
  memset(search.is_stale, true, code->block_count);
  if (!is_kernel) search.at_blocks[0].scoreboards = ALL_SCOREBOARDS;
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (uint32_t number = 0; number < code->block_count; number++) {
      const struct basic_block *block = &code->blocks[number];
      enum control_flow before = number > 0 ? code_last_of(code, block - 1)->control : CONTROL_NEXT;
      if (before == CONTROL_CALL || before == CONTROL_OUTSIDE_CALL)
        reach(&search, number, &search.at_returns);
      if (block->is_entry && (number > 0 || code->has_unknown_targets))
        reach(&search, number, &search.at_indirect);
      if (search.is_stale[number]) has_changed |= pass_block(&search, number);
    }
  }
  free(search.is_stale);
  return search.at_blocks;
}
