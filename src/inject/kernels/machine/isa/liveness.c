#include "inject/kernels/machine/isa/liveness.h"

#include <stdlib.h>

#include "base/memory.h"
#include "inject/kernels/machine/isa/pending.h"

// The driver's functions take their arguments and return address below this register.
enum { SYSTEM_CALL_REGISTERS = 24, STACK_POINTER = 1 };

// The pending state is too large to keep for each instruction, so it is carried from one question to the
// next.
struct cursor {
  uint32_t index;
  struct pending pending;
};

struct liveness {
  const struct code *code;
  struct register_set *live; // before each instruction
  struct register_set always_live, warpgroup_registers;
  struct pending *pending_at_blocks;
  struct cursor *cursor;
};

struct block_summary {
  struct register_set uses, kills; // read before they are written; and written for sure
  struct register_set live;        // at its start
  // The same, without what is only live after a return. A caller needs no more than this from its callee, so
  // one caller's registers do not seem live in another.
  struct register_set live_in_callee;
};

struct search {
  const struct code *code;
  struct block_summary *blocks;
  struct register_set after_returns, at_entries;
};

static struct register_set all_registers(void) {
  struct register_set all = {0};
  register_set_add_run(&all, FILE_GENERAL, 0, RZ);
  register_set_add_run(&all, FILE_UNIFORM, 0, URZ);
  register_set_add_run(&all, FILE_PREDICATE, 0, PT);
  register_set_add_run(&all, FILE_UNIFORM_PREDICATE, 0, PT);
  register_set_add_run(&all, FILE_BARRIER, 0, 16);
  return all;
}

// The part of a set that belongs to the whole warp.
static struct register_set shared_by_warp(struct register_set set) {
  for (unsigned word = 0; word < FIRST_UNIFORM_SLOT / 64; word++) set.words[word] = 0;
  set.words[FIRST_PREDICATE_SLOT / 64] &= ~(UINT64_C(0xff) << FIRST_PREDICATE_SLOT % 64);
  return set;
}

// A walk backwards through one block. A write under a guard may not happen, so it ends a register's life
// only if all its reads have the same guard, as those of a guarded access's address do.
struct block_walk {
  struct register_set live;
  uint8_t only_under[RZ]; // for a live general register, the guard_code of all its reads; or UNGUARDED
  bool has_guarded_reads;
};
enum { UNGUARDED = 0 };

static uint8_t guard_code(struct predicate guard) {
  if (guard.number == PT || guard.is_uniform) return UNGUARDED;
  return (uint8_t)(2 * (guard.number + 1) + guard.is_negated);
}

static void pass_result(struct block_walk *walk, const struct operand *result, struct predicate guard) {
  if (result->file == FILE_PREDICATE && walk->has_guarded_reads)
    for (unsigned number = 0; number < RZ; number++)
      if (walk->only_under[number] / 2 == result->first + 1) walk->only_under[number] = UNGUARDED;
  if (predicate_is_always_true(guard)) {
    register_set_remove_operand(&walk->live, result);
  } else if (result->file == FILE_GENERAL && guard_code(guard) != UNGUARDED) {
    for (unsigned number = result->first; number < result->first + result->count; number++)
      if (walk->only_under[number] == guard_code(guard))
        register_set_assign_run(&walk->live, FILE_GENERAL, number, 1, false);
  }
}

static void pass_source(struct block_walk *walk, const struct operand *source, uint8_t guard) {
  for (unsigned i = 0; source->file == FILE_GENERAL && i < source->count; i++) {
    unsigned number = source->first + i;
    bool has_other_reads =
        register_set_has(&walk->live, FILE_GENERAL, number) && walk->only_under[number] != guard;
    walk->only_under[number] = has_other_reads ? UNGUARDED : guard;
  }
  walk->has_guarded_reads |= guard != UNGUARDED;
  register_set_add_operand(&walk->live, source);
}

// Turns what is live after the instruction into what is live before it. A call ends its block, so it comes
// before any guarded read.
static void pass_backwards(struct block_walk *walk, const struct instruction *instruction) {
  struct predicate guard = instruction->guard;
  if (instruction->traits & TRAIT_SYSTEM_CALL)
    register_set_add_run(&walk->live, FILE_GENERAL, 0, SYSTEM_CALL_REGISTERS);
  else if (instruction->control == CONTROL_OUTSIDE_CALL)
    walk->live = all_registers();
  // Predicates first, since the instruction may change its own guard.
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role == ROLE_RESULT && operand->file != FILE_GENERAL) pass_result(walk, operand, guard);
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role == ROLE_RESULT && operand->file == FILE_GENERAL) pass_result(walk, operand, guard);
  // A lane whose guard is false may still be read by another.
  uint8_t reads_under = instruction->traits & TRAIT_READS_OTHER_LANES ? UNGUARDED : guard_code(guard);
  LIST_EACH (operand, operands_of(instruction))
    if (operand->role != ROLE_RESULT) pass_source(walk, operand, reads_under);
  if (guard.number != PT) register_set_add(&walk->live, predicate_file(guard), guard.number);
}

static struct block_summary summary_of(const struct code *code, const struct basic_block *block) {
  struct block_summary summary = {0};
  struct block_walk walk = {0};
  for (uint32_t index = block->first + block->count; index-- > block->first;) {
    const struct instruction *instruction = &code->instructions[index];
    pass_backwards(&walk, instruction);
    LIST_EACH (operand, operands_of(instruction))
      if (operand->role == ROLE_RESULT && predicate_is_always_true(instruction->guard))
        register_set_add_operand(&summary.kills, operand);
  }
  summary.uses = walk.live;
  return summary;
}

static struct register_set live_after(const struct search *search, const struct basic_block *block,
                                      bool follows_returns) {
  const struct instruction *last = code_last_of(search->code, block);
  struct register_set live = {0};
  if (block->next != NO_BLOCK) {
    const struct block_summary *next = &search->blocks[block->next];
    live = follows_returns ? next->live : next->live_in_callee;
  }
  if (block->target != NO_BLOCK) {
    const struct block_summary *target = &search->blocks[block->target];
    bool is_whole = follows_returns && !(last->traits & TRAIT_RETURNS_HERE);
    register_set_add_all(&live, is_whole ? &target->live : &target->live_in_callee);
  }
  if (last->control == CONTROL_RETURN && follows_returns) register_set_add_all(&live, &search->after_returns);
  if (last->control == CONTROL_INDIRECT_BRANCH) register_set_add_all(&live, &search->at_entries);
  return live;
}

// Whether anything has changed.
static bool update_block(struct search *search, uint32_t number, bool follows_returns) {
  const struct basic_block *block = &search->code->blocks[number];
  struct block_summary *summary = &search->blocks[number];
  struct register_set live = live_after(search, block, follows_returns);
  register_set_remove_all(&live, &summary->kills);
  register_set_add_all(&live, &summary->uses);
  bool has_changed = register_set_grow(follows_returns ? &summary->live : &summary->live_in_callee, &live);
  if (block->is_entry) has_changed |= register_set_grow(&search->at_entries, &live);
  enum control_flow before = number > 0 ? code_last_of(search->code, block - 1)->control : CONTROL_NEXT;
  if (follows_returns && (before == CONTROL_CALL || before == CONTROL_OUTSIDE_CALL))
    has_changed |= register_set_grow(&search->after_returns, &live);
  return has_changed;
}

static void solve(struct search *search, bool follows_returns) {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (uint32_t number = search->code->block_count; number-- > 0;)
      has_changed |= update_block(search, number, follows_returns);
  }
}

static void find_live_registers(struct liveness *liveness, bool is_kernel) {
  const struct code *code = liveness->code;
  struct search search = {.code = code, .blocks = memory_zeroed(code->block_count * sizeof *search.blocks)};
  if (!is_kernel) search.after_returns = all_registers();
  for (uint32_t number = 0; number < code->block_count; number++)
    search.blocks[number] = summary_of(code, &code->blocks[number]);
  solve(&search, false);
  solve(&search, true);
  for (const struct basic_block *block = code->blocks; block < code->blocks + code->block_count; block++) {
    struct block_walk walk = {.live = live_after(&search, block, true)};
    for (uint32_t index = block->first + block->count; index-- > block->first;) {
      pass_backwards(&walk, &code->instructions[index]);
      liveness->live[index] = walk.live;
    }
  }
  free(search.blocks);
}

struct liveness *liveness_analyse(const struct code *code, bool is_kernel) {
  struct liveness *liveness = NEW(struct liveness);
  liveness->code = code;
  liveness->live = memory_resize(NULL, code->count * sizeof *liveness->live);
  find_live_registers(liveness, is_kernel);

  bool shares_warp_with_other_code = !is_kernel;
  for (const struct instruction *each = code->instructions; each < code->instructions + code->count; each++) {
    shares_warp_with_other_code |= each->control == CONTROL_OUTSIDE_CALL;
    for (unsigned i = 0; each->traits & TRAIT_WARPGROUP_MMA && i < each->operand_count; i++)
      if (each->operands[i].file == FILE_GENERAL)
        register_set_add_operand(&liveness->warpgroup_registers, &each->operands[i]);
  }
  liveness->always_live = shared_by_warp(shares_warp_with_other_code ? all_registers() : code->used);
  // Inserted code and debuggers need the stack pointer even where the kernel does not.
  register_set_add(&liveness->always_live, FILE_GENERAL, STACK_POINTER);

  liveness->pending_at_blocks = pending_at_blocks(code, is_kernel);
  liveness->cursor = NEW(struct cursor);
  liveness->cursor->pending = liveness->pending_at_blocks[0];
  return liveness;
}

void liveness_free(struct liveness *liveness) {
  if (!liveness) return;
  free(liveness->live);
  free(liveness->pending_at_blocks);
  free(liveness->cursor);
  free(liveness);
}

static const struct pending *pending_before(const struct liveness *liveness, uint32_t index) {
  const struct code *code = liveness->code;
  struct cursor *cursor = liveness->cursor;
  uint32_t block = code->block_of[index];
  if (cursor->index > index || code->block_of[cursor->index] != block) {
    cursor->index = code->blocks[block].first;
    cursor->pending = liveness->pending_at_blocks[block];
  }
  for (; cursor->index < index; cursor->index++)
    pending_pass(&cursor->pending, &code->instructions[cursor->index]);
  return &cursor->pending;
}

struct register_use liveness_before(const struct liveness *liveness, uint32_t index) {
  const struct pending *pending = pending_before(liveness, index);
  struct register_use use = {.live = liveness->live[index],
                             .awaiting_without_scoreboard = pending->writes[WITHOUT_SCOREBOARD],
                             .pending_scoreboards = pending->scoreboards};
  register_set_add_all(&use.live, &liveness->always_live);
  for (unsigned scoreboard = 0; scoreboard <= WITHOUT_SCOREBOARD; scoreboard++) {
    register_set_add_all(&use.awaiting_write, &pending->writes[scoreboard]);
    register_set_add_all(&use.awaiting_read, &pending->reads[scoreboard]);
  }
  use.busy = use.live;
  register_set_add_all(&use.busy, &use.awaiting_write);
  register_set_add_all(&use.busy, &use.awaiting_read);
  return use;
}

uint8_t liveness_scoreboards_for(const struct liveness *liveness, uint32_t index,
                                 const struct register_set *registers) {
  const struct pending *pending = pending_before(liveness, index);
  // The compiler then relies on the scoreboard of some later instruction.
  if (register_sets_overlap(&pending->writes[WITHOUT_SCOREBOARD], registers)) return pending->scoreboards;
  uint8_t scoreboards = 0;
  for (unsigned scoreboard = 0; scoreboard < SCOREBOARD_COUNT; scoreboard++)
    if (register_sets_overlap(&pending->writes[scoreboard], registers)) scoreboards |= 1U << scoreboard;
  return scoreboards;
}

struct register_set liveness_warpgroup_registers(const struct liveness *liveness) {
  return liveness->warpgroup_registers;
}
