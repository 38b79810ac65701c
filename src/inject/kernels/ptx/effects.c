// The function is walked backwards until nothing changes, as for liveness.
#include "inject/kernels/ptx/effects.h"

#include "inject/kernels/ptx/calls.h"

#include <stdlib.h>
#include <string.h>

// The least that is sure to become of a register's present value. Each has the bits of the weaker ones, so
// `|` gives the stronger of two and `&` the weaker.
enum effect {
  EFFECT_NONE = 0,    // it may be dropped
  EFFECT_STORED = 1,  // it is stored as it is
  EFFECT_MATTERS = 3, // it steers a branch, makes an address, or goes into a computed value that is stored
};

// A function that would need more than this for its labels is not examined, and none of its loads matters.
enum { MOST_BYTES_FOR_LABELS = 64 << 20 };

struct walk {
  const struct analysis *analysis;
  const struct unit *unit;
  size_t first_name; // the function's own names
  size_t name_count;
  uint8_t *effects;    // of those, at the statement that the walk has come to
  struct table labels; // the same at each label; one of a repeated name stands for all
  bool works_in_warps;
  bool changed;
  bool *matters; // the result
};

static bool is_own_name(const struct walk *walk, uint32_t name) {
  return name >= walk->first_name && name - walk->first_name < walk->name_count;
}

static enum effect effect_of(const struct walk *walk, uint32_t name) {
  if (!is_own_name(walk, name)) return EFFECT_NONE;
  return walk->effects[name - walk->first_name];
}

static void set_effect(struct walk *walk, uint32_t name, enum effect effect) {
  if (is_own_name(walk, name)) walk->effects[name - walk->first_name] = effect;
}

// Keeps, of each effect, only what also holds in `others`. Returns whether any has changed.
static bool weaken(uint8_t *effects, const uint8_t *others, size_t count) {
  bool changed = false;
  for (size_t i = 0; i < count; i++) {
    uint8_t weaker = effects[i] & others[i];
    changed |= weaker != effects[i];
    effects[i] = weaker;
  }
  return changed;
}

// Lanes that work in step all store their sums, though only some of those are wanted.
static bool shows_work_in_warps(const struct unit *unit, const struct statement *statement) {
  return (statement_is(statement, "bar") && slice_has(statement->word, "warp")) ||
         (statement_is(statement, "st") && slice_has(statement->word, "volatile")) ||
         calls_name_contains(unit, statement, "sync");
}

// A value in local memory may be a spilled variable that is never read again,
// so storing it there proves nothing.
static enum effect effect_of_storing(const struct walk *walk, const struct statement *store) {
  uint32_t base = unit_name_in(walk->unit, unit_operand(walk->unit, store, 0));
  if (slice_has(store->word, "param param::func")) return effect_of(walk, base);
  enum space space = unit_name(walk->unit, regions_of(walk->analysis, base).variable)->space;
  bool is_local = space == SPACE_LOCAL || slice_has(store->word, "local");
  bool is_shared = space == SPACE_SHARED || slice_has(store->word, "shared shared::cta");
  if (is_local || (is_shared && walk->works_in_warps)) return EFFECT_NONE;
  return EFFECT_STORED;
}

static bool extracts_field(const struct unit *unit, const struct statement *statement) {
  return statement_is(statement, "and prmt bfe") && unit_sources(unit, statement).count == 1;
}

// Whether the result may be independent of this operand, or of some of its bits.
static bool may_drop_operand(const struct unit *unit, const struct statement *statement, size_t index) {
  return statement_is(statement, "and or lop3 prmt bfi bfe shf shfl slct mma wmma wgmma") ||
         (statement_is(statement, "selp") && index <= 2) || calls_name_contains(unit, statement, "shfl");
}

static bool only_copies(const struct statement *statement) {
  return statement_is(statement, "mov shl shr call") ||
         (statement_is(statement, "cvt") && !slice_has(statement->word, "f16 bf16 f32 f64"));
}

// What this instruction is sure to do with an operand, given what is sure to become of its result.
static enum effect effect_of_operand(const struct walk *walk, const struct statement *statement, size_t index,
                                     enum effect of_result) {
  if (unit_operand(walk->unit, statement, index)->is_address) {
    if (!slice_has(statement->word, "param param::func")) return EFFECT_MATTERS;
    // A parameter is treated like a register, which a load copies and a store sets.
    return statement_is(statement, "ld") ? of_result : EFFECT_NONE;
  }
  if (statement_is(statement, "st")) return effect_of_storing(walk, statement);
  if (statement_is(statement, "atom red")) return EFFECT_STORED;
  if (extracts_field(walk->unit, statement)) return of_result;
  if (may_drop_operand(walk->unit, statement, index)) return EFFECT_NONE;
  if (only_copies(statement) || of_result == EFFECT_NONE) return of_result;
  return EFFECT_MATTERS;
}

// Nothing is sure beyond a return, or a branch whose target is unknown.
static void step_over_branch(struct walk *walk, const struct statement *branch) {
  const uint8_t *at_target = NULL;
  if (statement_is(branch, "bra")) {
    struct slice label = unit_operand(walk->unit, branch, 0)->text;
    at_target = table_get(&walk->labels, label.text, label.length);
  }
  if (!at_target)
    memset(walk->effects, EFFECT_NONE, walk->name_count);
  else if (branch->guard)
    weaken(walk->effects, at_target, walk->name_count);
  else
    memcpy(walk->effects, at_target, walk->name_count);
  set_effect(walk, branch->guard, EFFECT_MATTERS);
}

static void step_over_instruction(struct walk *walk, const struct statement *statement) {
  const struct unit *unit = walk->unit;
  struct references results = unit_results(unit, statement);
  enum effect of_result = EFFECT_NONE;
  for (size_t i = 0; i < results.count; i++) {
    enum effect effect = effect_of(walk, results.items[i]);
    of_result |= effect;
    if (effect != EFFECT_MATTERS && statement_is(statement, "ld atom"))
      walk->matters[results.items[i]] = false;
    set_effect(walk, results.items[i], EFFECT_NONE); // the register's earlier value ends here
  }
  if (statement->guard) return; // it may not run, so it is sure to do nothing with its operands

  for (size_t index = unit_first_source(unit, statement); index < statement->operand_count; index++) {
    enum effect effect = effect_of_operand(walk, statement, index, of_result);
    struct references names = unit_names_in(unit, unit_operand(unit, statement, index));
    for (size_t i = 0; i < names.count; i++)
      set_effect(walk, names.items[i], effect_of(walk, names.items[i]) | effect);
  }
}

// Turns the effects that hold after a statement into those that hold before it.
static void step_over(struct walk *walk, const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL) {
    uint8_t *at_label = table_get(&walk->labels, statement->word.text, statement->word.length);
    if (at_label) walk->changed |= weaken(at_label, walk->effects, walk->name_count);
  } else if (statement_is(statement, "bra brx ret exit")) {
    step_over_branch(walk, statement);
  } else if (statement->kind == STATEMENT_INSTRUCTION) {
    step_over_instruction(walk, statement);
  }
}

// A function's names run from its first parameter to the highest that it sets.
static void survey(struct walk *walk, const struct function *function) {
  STATEMENT_EACH (statement, walk->unit, function) {
    walk->works_in_warps |= shows_work_in_warps(walk->unit, statement);
    struct references results = unit_results(walk->unit, statement);
    for (size_t i = 0; i < results.count; i++)
      if (results.items[i] >= walk->first_name + walk->name_count)
        walk->name_count = results.items[i] + 1 - walk->first_name;
  }
}

// Each label that is branched to starts with the strongest effects. False if they take too much memory.
static bool add_labels(struct walk *walk, const struct function *function) {
  size_t bytes = 0;
  STATEMENT_EACH (statement, walk->unit, function) {
    if (!statement_is(statement, "bra")) continue;
    struct slice label = unit_operand(walk->unit, statement, 0)->text;
    void **slot = table_slot(&walk->labels, label.text, label.length);
    if (*slot) continue;
    *slot = memory_zeroed(walk->name_count + 1);
    memset(*slot, EFFECT_MATTERS, walk->name_count);
    bytes += walk->name_count;
    if (bytes > MOST_BYTES_FOR_LABELS) return false;
  }
  return true;
}

bool *effects_find_mattering(const struct analysis *analysis, const struct function *function) {
  const struct unit *unit = analysis->unit;
  struct walk walk = {.analysis = analysis,
                      .unit = unit,
                      .first_name = function->first_parameter,
                      .matters = memory_zeroed(unit->names.count)};
  survey(&walk, function);
  walk.effects = memory_zeroed(walk.name_count + 1);
  if (add_labels(&walk, function)) {
    memset(walk.matters + walk.first_name, true, walk.name_count);
    do {
      walk.changed = false;
      memset(walk.effects, EFFECT_NONE, walk.name_count);
      for (size_t at = function->end - 1; at > function->header; at--)
        step_over(&walk, unit_statement(unit, at));
    } while (walk.changed);
  }
  free(walk.effects);
  table_free(&walk.labels, free);
  return walk.matters;
}
