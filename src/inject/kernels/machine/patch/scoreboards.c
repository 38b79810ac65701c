#include "inject/kernels/machine/patch/scoreboards.h"

enum { COST_OF_SHORT_WAIT = 1, COST_OF_GLOBAL_LOAD = 50 };
enum { LOOK_AHEAD = 64 }; // instructions, in the search for a scoreboard to share

static bool reads_global_memory(const struct instruction *instruction) {
  switch (instruction->mnemonic) {
  case OP_LD:
  case OP_LDG:
  case OP_ATOM:
  case OP_ATOMG:
  case OP_TEX:
  case OP_TLD: return true;
  default: return false;
  }
}

static uint8_t counted_by(const struct instruction *instruction) {
  enum { BIT_COUNTED_SCOREBOARD = 44, BIT_COUNTS = 47 };
  if (instruction->mnemonic == OP_LDGDEPBAR)
    return (uint8_t)(1 << schedule_of(instruction->bits).write_scoreboard);
  if (instruction->mnemonic == OP_DEPBAR && encoding_field(instruction->bits, BIT_COUNTS, 1))
    return (uint8_t)(1 << encoding_field(instruction->bits, BIT_COUNTED_SCOREBOARD, 3));
  return 0;
}

struct scoreboard_plan scoreboards_plan(const struct code *code) {
  struct scoreboard_plan plan = {0};
  for (uint32_t index = 0; index < code->count; index++) {
    const struct instruction *instruction = &code->instructions[index];
    struct schedule schedule = schedule_of(instruction->bits);
    plan.counted |= counted_by(instruction);
    if (schedule.read_scoreboard < SCOREBOARD_COUNT)
      plan.costs[schedule.read_scoreboard] += COST_OF_SHORT_WAIT;
    if (schedule.write_scoreboard < SCOREBOARD_COUNT)
      plan.costs[schedule.write_scoreboard] +=
          reads_global_memory(instruction) ? COST_OF_GLOBAL_LOAD : COST_OF_SHORT_WAIT;
  }
  return plan;
}

// To share a counted scoreboard is safe too, since further work on it can only make a wait last longer.
unsigned scoreboards_choose(const struct scoreboard_plan *plan, uint8_t pending) {
  unsigned best = 0;
  uint64_t best_cost = UINT64_MAX;
  for (unsigned scoreboard = 0; scoreboard < SCOREBOARD_COUNT; scoreboard++) {
    uint64_t cost = plan->costs[scoreboard];
    if (pending >> scoreboard & 1) cost += UINT64_C(1) << 40;
    if (plan->counted >> scoreboard & 1) cost += UINT64_C(1) << 41;
    if (cost > best_cost) continue;
    best = scoreboard;
    best_cost = cost;
  }
  return best;
}

// That of the instruction on which the compiler relies costs nothing. Failing that, any that will soon be
// waited for does not stay busy for long.
static unsigned scoreboard_to_share(const struct scoreboard_plan *plan, const struct code *code,
                                    uint32_t index, unsigned field) {
  unsigned nearest = NO_SCOREBOARD;
  for (uint32_t later = index + 1; later < code->count && later - index < LOOK_AHEAD; later++) {
    const struct instruction *other = &code->instructions[later];
    unsigned scoreboard = (unsigned)encoding_field(other->bits, field, 3);
    if (scoreboard >= SCOREBOARD_COUNT || plan->counted >> scoreboard & 1) continue;
    if (other->mnemonic == code->instructions[index].mnemonic) return scoreboard;
    if (nearest == NO_SCOREBOARD && !reads_global_memory(other)) nearest = scoreboard;
  }
  return nearest == NO_SCOREBOARD ? scoreboards_choose(plan, 0) : nearest;
}

// The field in which the instruction lacks a scoreboard, or 0.
static unsigned lacking_field(const struct instruction *instruction) {
  struct schedule schedule = schedule_of(instruction->bits);
  if (!instruction_takes_scoreboards(instruction) || schedule.write_scoreboard != NO_SCOREBOARD) return 0;
  if (predicate_is_never_true(instruction->guard)) return 0;
  bool reads_late = false;
  for (unsigned i = 0; i < instruction->operand_count; i++) {
    const struct operand *operand = &instruction->operands[i];
    if (operand->role == ROLE_RESULT && operand->file != FILE_BARRIER) return BIT_WRITE_SCOREBOARD;
    reads_late |= operand->file == FILE_GENERAL || operand->file == FILE_UNIFORM;
  }
  return reads_late && schedule.read_scoreboard == NO_SCOREBOARD ? BIT_READ_SCOREBOARD : 0;
}

void scoreboards_complete(const struct scoreboard_plan *plan, struct code *code) {
  for (uint32_t index = 0; index + 1 < code->count; index++) {
    struct instruction *instruction = &code->instructions[index];
    unsigned field = lacking_field(instruction);
    if (!field) continue;
    unsigned scoreboard = scoreboard_to_share(plan, code, index, field);
    instruction->bits = encoding_with_field(instruction->bits, field, 3, scoreboard);
    // A scoreboard shows that it is busy only from the second cycle on.
    bool is_awaited_at_once = schedule_of(instruction[1].bits).wait_mask >> scoreboard & 1;
    if (is_awaited_at_once && schedule_of(instruction->bits).stall == 1)
      instruction->bits = encoding_with_field(instruction->bits, BIT_STALL, 4, 2);
  }
}
