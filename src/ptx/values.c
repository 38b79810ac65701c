#include "ptx/values.h"

#include <stdlib.h>

// An origin is one of these, or else a variable's name.
static const uint32_t ORIGIN_UNSET = 0, ORIGIN_PLAIN = UINT32_MAX - 1, ORIGIN_MIXED = UINT32_MAX;

static uint32_t either(uint32_t a, uint32_t b) { return !a || a == b ? b : !b ? a : ORIGIN_MIXED; }

static uint32_t sum(uint32_t a, uint32_t b) {
  if (!a || !b) return ORIGIN_UNSET;
  return a == ORIGIN_PLAIN ? b : b == ORIGIN_PLAIN ? a : ORIGIN_MIXED;
}

// Anything but an offset may turn a pointer to one variable into a pointer to another.
static uint32_t scrambled(uint32_t origin) {
  return !origin || origin == ORIGIN_PLAIN ? origin : ORIGIN_MIXED;
}

static uint32_t origin_of(const struct values *values, const struct unit *unit,
                          const struct statement *statement, size_t index) {
  const struct ptx_operand *operand = unit_operand(unit, statement, index);
  uint32_t origin = ORIGIN_PLAIN;
  for (uint32_t i = 0; i < operand->reference_count; i++)
    origin = sum(origin, values->origins[unit->references.items[operand->first_reference + i]]);
  return operand->reference_count > 1 ? scrambled(origin) : origin;
}

static uint32_t origin_of_result(const struct values *values, const struct unit *unit,
                                 const struct statement *statement) {
  if (statement_is(statement, "ld ldu atom call setp set")) return ORIGIN_PLAIN;
  uint32_t a = origin_of(values, unit, statement, 1), b = origin_of(values, unit, statement, 2);
  bool alone = unit_results(unit, statement).count == 1;
  if (alone && statement_is(statement, "mov cvt cvta")) return a;
  if (alone && statement_is(statement, "add")) return sum(a, b);
  // Less another 64-bit register, which may be a pointer of unknown origin, it may be a mere distance.
  bool is_offset =
      slice_type_bits(statement->word) < 64 || !unit_operand(unit, statement, 2)->reference_count;
  if (alone && statement_is(statement, "sub") && is_offset) return sum(a, scrambled(b));
  if (alone && statement_is(statement, "selp")) return either(a, b);
  if (alone && statement_is(statement, "mad"))
    return sum(scrambled(sum(a, b)), origin_of(values, unit, statement, 3));
  for (size_t i = 2; i < statement->operand_count; i++) a = sum(a, origin_of(values, unit, statement, i));
  return scrambled(a);
}

static bool pass_on_origins(struct values *values, const struct unit *unit,
                            const struct statement *statement) {
  struct references results = unit_results(unit, statement);
  uint32_t origin = results.count ? origin_of_result(values, unit, statement) : ORIGIN_UNSET;
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    uint32_t *known = &values->origins[results.items[i]], joined = either(*known, origin);
    if (unit->names.items[results.items[i]].space != SPACE_REGISTER) continue;
    changed |= joined != *known;
    *known = joined;
  }
  return changed;
}

// Whether this operand's bits only travel on to the result. Masks and whole-byte shifts are how compilers
// copy a structure and set a bit-field.
static bool only_moves(const struct unit *unit, const struct statement *statement, size_t index) {
  if (statement_is(statement, "mov and or")) return true;
  if (statement_is(statement, "selp prmt bfi shf")) return index <= 2;
  if (statement_is(statement, "bfe shfl")) return index == 1;
  if (statement_is(statement, "cvt")) return !slice_has(statement->word, "f16 bf16 f32 f64");
  const struct ptx_operand *distance = unit_operand(unit, statement, 2);
  return statement_is(statement, "shl shr") && distance->is_simple && !distance->reference_count &&
         distance->number % 8 == 0;
}

static bool mark_used(struct values *values, uint32_t name) {
  bool was = values->used[name];
  values->used[name] = true;
  return !was;
}

static bool pass_back_uses(struct values *values, const struct unit *unit,
                           const struct statement *statement) {
  bool changed = mark_used(values, statement->guard);
  bool stores = statement_is(statement, "st"), result_used = values_result_is_used(values, unit, statement);
  for (size_t index = unit_has_result(unit, statement); index < statement->operand_count; index++) {
    const struct ptx_operand *operand = unit_operand(unit, statement, index);
    if (!operand->reference_count || (stores && index == 1)) continue;
    if (!result_used && only_moves(unit, statement, index)) continue;
    for (uint32_t i = 0; i < operand->reference_count; i++)
      changed |= mark_used(values, unit->references.items[operand->first_reference + i]);
  }
  return changed;
}

static void set_first_origins(struct values *values, const struct unit *unit) {
  for (uint32_t name = 0; name < unit->names.count; name++) {
    enum space space = unit->names.items[name].space;
    values->origins[name] = space == SPACE_REGISTER || space == SPACE_CODE || !name ? ORIGIN_PLAIN : name;
  }
  // A register that nothing sets, such as a parameter, stays plain.
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++)
      if (unit->names.items[results.items[i]].space == SPACE_REGISTER)
        values->origins[results.items[i]] = ORIGIN_UNSET;
  }
}

struct values values_analyse(const struct unit *unit) {
  struct values values = {memory_zeroed(unit->names.count * sizeof *values.origins),
                          memory_zeroed(unit->names.count * sizeof *values.used)};
  set_first_origins(&values, unit);
  LIST_EACH (function, unit->functions)
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t up = function->header, down = function->end - 1; up < function->end; up++, down--) {
        changed |= pass_on_origins(&values, unit, &unit->statements.items[up]);
        changed |= pass_back_uses(&values, unit, &unit->statements.items[down]);
      }
    }
  return values;
}

void values_free(struct values *values) {
  free(values->origins);
  free(values->used);
}

uint32_t values_variable(const struct values *values, uint32_t name) {
  return values->origins[name] < ORIGIN_PLAIN ? values->origins[name] : 0;
}

bool values_result_is_used(const struct values *values, const struct unit *unit,
                           const struct statement *load) {
  struct references results = unit_results(unit, load);
  for (size_t i = 0; i < results.count; i++)
    if (values->used[results.items[i]]) return true;
  return false;
}
