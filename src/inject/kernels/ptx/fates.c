#include "inject/kernels/ptx/fates.h"

#include <stdlib.h>
#include <string.h>

// The least that becomes of a register's present value.
enum fate { MAY_BE_DROPPED, IS_COPIED, MATTERS };

enum { MOST_BYTES = 64 << 20 };

struct walk {
  const struct unit *unit;
  const struct values *values;
  size_t first, count; // the function's names
  uint8_t *fates;      // of those, at the statement that the walk backwards has come to
  struct table labels; // the same at each label; one of a repeated name stands for all
  bool works_in_warps, changed;
  bool *matters;
};

static enum fate fate_of(const struct walk *walk, uint32_t name) {
  return name - walk->first < walk->count ? walk->fates[name - walk->first] : MAY_BE_DROPPED;
}

static void set_fate(struct walk *walk, uint32_t name, enum fate fate) {
  if (name - walk->first < walk->count) walk->fates[name - walk->first] = fate;
}

static void raise_operand(struct walk *walk, const struct ptx_operand *operand, enum fate fate) {
  for (uint32_t i = 0; i < operand->reference_count; i++) {
    uint32_t name = walk->unit->references.items[operand->first_reference + i];
    if (fate > fate_of(walk, name)) set_fate(walk, name, fate);
  }
}

static bool lower(uint8_t *fates, const uint8_t *others, size_t count) {
  bool changed = false;
  for (size_t i = 0; i < count; i++) {
    changed |= others[i] < fates[i];
    fates[i] = others[i] < fates[i] ? others[i] : fates[i];
  }
  return changed;
}

static bool calls(const struct unit *unit, const struct statement *statement, const char *part_of_name) {
  const struct name *callee = statement_is(statement, "call") ? unit_callee(unit, statement) : NULL;
  return callee && slice_contains(callee->text, part_of_name);
}

// Lanes that work in step all store their sums, though only some of those are wanted.
static bool shows_work_in_warps(const struct unit *unit, const struct statement *statement) {
  return (statement_is(statement, "bar") && slice_has(statement->word, "warp")) ||
         (statement_is(statement, "st") && slice_has(statement->word, "volatile")) ||
         calls(unit, statement, "sync");
}

static enum fate fate_when_stored(const struct walk *walk, const struct statement *store) {
  uint32_t base = unit_name_in(walk->unit, unit_operand(walk->unit, store, 0));
  if (slice_has(store->word, "param param::func")) return fate_of(walk, base);
  enum space space = walk->unit->names.items[values_region(walk->values, walk->unit, base).variable].space;
  bool is_local = space == SPACE_LOCAL || slice_has(store->word, "local");
  bool is_shared = space == SPACE_SHARED || slice_has(store->word, "shared shared::cta");
  return is_local || (is_shared && walk->works_in_warps) ? MAY_BE_DROPPED : IS_COPIED;
}

static enum fate fate_of_operand(const struct walk *walk, const struct statement *statement, size_t index,
                                 enum fate of_result) {
  bool is_parameter = slice_has(statement->word, "param param::func");
  if (unit_operand(walk->unit, statement, index)->is_address)
    return !is_parameter ? MATTERS : statement_is(statement, "ld") ? of_result : MAY_BE_DROPPED;
  if (statement_is(statement, "st")) return fate_when_stored(walk, statement);
  if (statement_is(statement, "atom red")) return IS_COPIED;
  if (statement_is(statement, "and prmt bfe") && unit_sources(walk->unit, statement).count == 1)
    return of_result; // it takes a field out
  if (statement_is(statement, "and or lop3 prmt bfi bfe shf shfl slct mma wmma wgmma") ||
      (statement_is(statement, "selp") && index <= 2) || calls(walk->unit, statement, "shfl"))
    return MAY_BE_DROPPED;
  bool copies = statement_is(statement, "mov shl shr call") ||
                (statement_is(statement, "cvt") && !slice_has(statement->word, "f16 bf16 f32 f64"));
  return copies || !of_result ? of_result : MATTERS;
}

static void pass_branch(struct walk *walk, const struct statement *branch) {
  struct slice name = unit_operand(walk->unit, branch, 0)->text;
  const uint8_t *there =
      statement_is(branch, "bra") ? table_get(&walk->labels, name.text, name.length) : NULL;
  if (!there)
    memset(walk->fates, MAY_BE_DROPPED, walk->count);
  else if (branch->guard)
    lower(walk->fates, there, walk->count);
  else
    memcpy(walk->fates, there, walk->count);
  set_fate(walk, branch->guard, MATTERS);
}

static void pass_instruction(struct walk *walk, const struct statement *statement) {
  struct references results = unit_results(walk->unit, statement);
  enum fate of_result = MAY_BE_DROPPED;
  for (size_t i = 0; i < results.count; i++) {
    enum fate fate = fate_of(walk, results.items[i]);
    if (fate > of_result) of_result = fate;
    if (fate != MATTERS && statement_is(statement, "ld atom")) walk->matters[results.items[i]] = false;
    set_fate(walk, results.items[i], MAY_BE_DROPPED);
  }
  if (statement->guard) return;
  for (size_t i = unit_has_result(walk->unit, statement); i < statement->operand_count; i++)
    raise_operand(walk, unit_operand(walk->unit, statement, i),
                  fate_of_operand(walk, statement, i, of_result));
}

static void pass_back(struct walk *walk, const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL) {
    uint8_t *here = table_get(&walk->labels, statement->word.text, statement->word.length);
    if (here) walk->changed |= lower(here, walk->fates, walk->count);
  } else if (statement_is(statement, "bra brx ret exit")) {
    pass_branch(walk, statement);
  } else if (statement->kind == STATEMENT_INSTRUCTION) {
    pass_instruction(walk, statement);
  }
}

// False if the function is too large.
static bool prepare(struct walk *walk, const struct statement *first, const struct statement *end) {
  for (const struct statement *at = first; at < end; at++) {
    struct references results = unit_results(walk->unit, at);
    walk->works_in_warps |= shows_work_in_warps(walk->unit, at);
    for (size_t i = 0; i < results.count; i++)
      if (results.items[i] >= walk->first + walk->count) walk->count = results.items[i] + 1 - walk->first;
  }
  walk->fates = memory_zeroed(walk->count + 1);
  size_t bytes = 0;
  for (const struct statement *at = first; at < end && bytes <= MOST_BYTES; at++) {
    if (!statement_is(at, "bra")) continue;
    struct slice name = unit_operand(walk->unit, at, 0)->text;
    void **slot = table_slot(&walk->labels, name.text, name.length);
    if (*slot) continue;
    *slot = memset(memory_zeroed(walk->count + 1), MATTERS, walk->count);
    bytes += walk->count;
  }
  return bytes <= MOST_BYTES;
}

bool *fates_find(const struct unit *unit, const struct values *values, const struct function *function) {
  const struct statement *first = &unit->statements.items[function->header],
                         *end = &unit->statements.items[function->end];
  struct walk walk = {unit, values, function->first_parameter, .matters = memory_zeroed(unit->names.count)};
  walk.changed = prepare(&walk, first, end);
  memset(walk.matters + walk.first, walk.changed, walk.count);
  while (walk.changed) {
    walk.changed = false;
    memset(walk.fates, MAY_BE_DROPPED, walk.count);
    for (const struct statement *at = end; at > first;) pass_back(&walk, --at);
  }
  free(walk.fates);
  table_free(&walk.labels, free);
  return walk.matters;
}
