#include "inject/kernels/ptx/values.h"

#include "inject/kernels/ptx/alignments.h"
#include "inject/kernels/ptx/frames.h"

#include <stdlib.h>

// An origin is one of these, or else the name of a variable, or of a register that stands for a local array.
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
  uint32_t saved = values->saved[unit_results(unit, statement).items[0]];
  if (saved) return values->origins[saved];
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
  if (!results.count || values->array_bytes[results.items[0]]) return false;
  uint32_t origin = origin_of_result(values, unit, statement);
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    uint32_t *known = &values->origins[results.items[i]], joined = either(*known, origin);
    if (unit->names.items[results.items[i]].space != SPACE_REGISTER) continue;
    changed |= joined != *known;
    *known = joined;
  }
  return changed;
}

enum rounding { NOT_ROUNDED, LOW_BITS, ROUNDED_DOWN };

static enum rounding rounding_of_result(const struct values *values, const struct unit *unit,
                                        const struct statement *statement) {
  const struct ptx_operand *a = unit_operand(unit, statement, 1), *b = unit_operand(unit, statement, 2);
  if (statement_is(statement, "mov cvt cvta")) return values->roundings[unit_name_in(unit, a)];
  if (statement_is(statement, "sub") && values->roundings[unit_name_in(unit, b)] == LOW_BITS)
    return ROUNDED_DOWN;
  if (!statement_is(statement, "and") || b->reference_count) return NOT_ROUNDED;
  return b->number == 2 || b->number == 3     ? LOW_BITS
         : b->number == -3 || b->number == -4 ? ROUNDED_DOWN
                                              : NOT_ROUNDED;
}

static void pass_on_rounding(struct values *values, const struct unit *unit,
                             const struct statement *statement) {
  struct references results = unit_results(unit, statement);
  if (results.count == 1 && !values->roundings[results.items[0]])
    values->roundings[results.items[0]] = rounding_of_result(values, unit, statement);
}

// Whether this operand's bits only travel on to the result. Masks and whole-byte shifts are how compilers
// copy a structure and set a bit-field.
static bool only_moves(const struct unit *unit, const struct statement *statement, size_t index) {
  if (statement_is(statement, "mov and or")) return true;
  if (statement_is(statement, "ld")) return slice_has(statement->word, "param param::func");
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

// Only a scalar is followed into a function: any one member would make a whole structure count as used.
static bool stores_used_argument(const struct values *values, const struct unit *unit,
                                 const struct statement *store) {
  uint32_t argument = unit_name_in(unit, unit_operand(unit, store, 0));
  return slice_has(store->word, "param param::func") && unit->names.items[argument].bits > 8 &&
         values->used[argument];
}

// An argument of a function that is defined elsewhere counts as used.
static bool pass_back_to_arguments(struct values *values, const struct unit *unit,
                                   const struct statement *call) {
  const struct name *name = unit_callee(unit, call);
  const struct function *callee = name && name->function ? &unit->functions.items[name->function - 1] : NULL;
  struct references sources = unit_sources(unit, call); // the callee, then its arguments
  bool is_known = callee && sources.count == callee->parameter_count + 1, changed = false;
  for (uint32_t i = 0; i < sources.count; i++)
    if (!is_known || !i || values->used[callee->first_parameter + i - 1])
      changed |= mark_used(values, sources.items[i]);
  return changed;
}

static bool pass_back_uses(struct values *values, const struct unit *unit,
                           const struct statement *statement) {
  bool changed = mark_used(values, statement->guard);
  if (statement_is(statement, "call")) return pass_back_to_arguments(values, unit, statement) || changed;
  bool stores = statement_is(statement, "st"), result_used = values_result_is_used(values, unit, statement);
  for (size_t index = unit_has_result(unit, statement); index < statement->operand_count; index++) {
    const struct ptx_operand *operand = unit_operand(unit, statement, index);
    if (!operand->reference_count || (stores && index == 1 && !stores_used_argument(values, unit, statement)))
      continue;
    if (stores && !index && slice_has(statement->word, "param param::func")) continue;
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

static void find_definitions(struct values *values, const struct unit *unit) {
  bool *is_set = memory_zeroed(unit->names.count);
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (const uint32_t *name = results.items; name && name < results.items + results.count; name++) {
      values->definitions[*name] = is_set[*name] || statement->guard ? NULL : statement;
      is_set[*name] = true;
    }
  }
  free(is_set);
}

static void pass_on_fixed_address(struct values *values, const struct unit *unit,
                                  const struct statement *statement) {
  struct references results = unit_results(unit, statement);
  const struct ptx_operand *a = unit_operand(unit, statement, 1), *b = unit_operand(unit, statement, 2);
  bool adds = statement_is(statement, "add") && b->is_simple && !b->reference_count;
  if (results.count != 1 || !values->definitions[results.items[0]] || !a->is_simple ||
      !(adds || statement_is(statement, "mov cvt cvta")))
    return;
  struct fixed_address address = values->fixed[unit_name_in(unit, a)];
  address.offset = (int32_t)((uint64_t)address.offset + (uint64_t)a->number + (uint64_t)b->number);
  if (a->number == (int32_t)a->number && b->number == (int32_t)b->number)
    values->fixed[results.items[0]] = address;
}

static void find_fixed_addresses(struct values *values, const struct unit *unit) {
  for (uint32_t name = 1; name < unit->names.count; name++)
    if (unit->names.items[name].space < SPACE_REGISTER) values->fixed[name].variable = name;
  LIST_EACH (statement, unit->statements) pass_on_fixed_address(values, unit, statement);
}

static bool pass_through(struct values *values, const struct unit *unit, const struct function *function) {
  bool changed = false;
  for (size_t up = function->header, down = function->end - 1; up < function->end; up++, down--) {
    changed |= pass_on_origins(values, unit, &unit->statements.items[up]);
    changed |= pass_back_uses(values, unit, &unit->statements.items[down]);
  }
  return changed;
}

struct values values_analyse(const struct unit *unit) {
  size_t count = unit->names.count;
  struct values values = {.definitions = memory_zeroed(count * sizeof(struct statement *)),
                          .fixed = memory_zeroed(count * sizeof *values.fixed),
                          .array_bytes = memory_zeroed(count * sizeof *values.array_bytes),
                          .saved = memory_zeroed(count * sizeof *values.saved),
                          .origins = memory_zeroed(count * sizeof *values.origins),
                          .used = memory_zeroed(count * sizeof *values.used),
                          .roundings = memory_zeroed(count),
                          .zero_bits = memory_zeroed(count)};
  find_definitions(&values, unit);
  find_fixed_addresses(&values, unit);
  alignments_find(&values, unit);
  set_first_origins(&values, unit);
  frames_find_arrays(&values, unit);
  frames_find_saved(&values, unit);
  LIST_EACH (statement, unit->statements) pass_on_rounding(&values, unit, statement);
  for (bool changed = true; changed;) {
    changed = false;
    LIST_EACH (function, unit->functions)
      while (pass_through(&values, unit, function)) changed = true;
  }
  return values;
}

void values_free(struct values *values) {
  free(values->definitions);
  free(values->fixed);
  free(values->array_bytes);
  free(values->saved);
  free(values->origins);
  free(values->used);
  free(values->roundings);
  free(values->zero_bits);
}

struct region values_region(const struct values *values, const struct unit *unit, uint32_t name) {
  uint32_t origin = values->origins[name] < ORIGIN_PLAIN ? values->origins[name] : 0;
  if (!values->array_bytes[origin]) return (struct region){origin, 0, unit->names.items[origin].bytes};
  return (struct region){values->fixed[origin].variable, values->fixed[origin].offset,
                         values->array_bytes[origin]};
}

const struct ptx_operand *values_source(const struct values *values, const struct unit *unit,
                                        const struct ptx_operand *operand) {
  enum { MOST_COPIES = 8 };
  for (int copies = 0; copies < MOST_COPIES && operand->is_simple && !operand->number; copies++) {
    const struct statement *copy = values->definitions[unit_name_in(unit, operand)];
    if (!copy || copy->guard || !statement_is(copy, "mov cvta") || unit_results(unit, copy).count != 1) break;
    const struct ptx_operand *source = unit_operand(unit, copy, 1);
    if (!source->is_simple || (!source->reference_count && source->text.text[0] == '%')) break;
    operand = source;
  }
  return operand;
}

bool values_result_is_used(const struct values *values, const struct unit *unit,
                           const struct statement *load) {
  struct references results = unit_results(unit, load);
  for (size_t i = 0; i < results.count; i++)
    if (values->used[results.items[i]]) return true;
  return false;
}

bool values_is_rounded_down(const struct values *values, uint32_t name) {
  return values->roundings[name] == ROUNDED_DOWN;
}
