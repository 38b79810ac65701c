#include "inject/kernels/ptx/values.h"

#include "inject/kernels/ptx/analysis.h"

#include <stdlib.h>

enum { MOST_COPIES_FOLLOWED = 8 };

struct values values_make(const struct unit *unit) {
  size_t count = unit->names.count;
  return (struct values){
      .definitions = memory_zeroed(count * sizeof(struct statement *)),
      .fixed = memory_zeroed(count * sizeof(struct fixed_address)),
      .roundings = memory_zeroed(count * sizeof(uint8_t)),
      .zero_bits = memory_zeroed(count * sizeof(uint8_t)),
      .array_bytes = memory_zeroed(count * sizeof(uint32_t)),
      .saved = memory_zeroed(count * sizeof(uint32_t)),
      .origins = memory_zeroed(count * sizeof(uint32_t)),
      .is_used = memory_zeroed(count * sizeof(bool)),
  };
}

void values_free(struct values *values) {
  free(values->definitions);
  free(values->fixed);
  free(values->roundings);
  free(values->zero_bits);
  free(values->array_bytes);
  free(values->saved);
  free(values->origins);
  free(values->is_used);
}

void values_find_definitions(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  bool *is_set = memory_zeroed(unit->names.count);
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) {
      uint32_t name = results.items[i];
      bool is_only_definition = !is_set[name] && !statement->guard;
      analysis->values.definitions[name] = is_only_definition ? statement : NULL;
      is_set[name] = true;
    }
  }
  free(is_set);
}

static bool fits_32_bits(int64_t number) { return number == (int32_t)number; }

// A copy of a fixed address is fixed, and so is its sum with a number.
static void propagate_fixed_address(struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  struct values *values = &analysis->values;
  struct references results = unit_results(unit, statement);
  if (results.count != 1 || !values->definitions[results.items[0]]) return;

  const struct ptx_operand *source = unit_operand(unit, statement, 1);
  const struct ptx_operand *addend = unit_operand(unit, statement, 2);
  bool adds_number = statement_is(statement, "add") && operand_is_number(addend);
  if (!adds_number && !statement_is(statement, "mov cvt cvta")) return;
  if (!source->is_simple || !fits_32_bits(source->number) || !fits_32_bits(addend->number)) return;

  struct fixed_address address = values->fixed[unit_name_in(unit, source)];
  address.offset = (int32_t)(address.offset + source->number + addend->number);
  values->fixed[results.items[0]] = address;
}

void values_find_fixed_addresses(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  for (uint32_t name = 1; name < unit->names.count; name++)
    if (name_is_variable(unit_name(unit, name))) analysis->values.fixed[name].variable = name;
  LIST_EACH (statement, unit->statements) propagate_fixed_address(analysis, statement);
}

static enum rounding rounding_of_result(const struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  const uint8_t *roundings = analysis->values.roundings;
  const struct ptx_operand *first = unit_operand(unit, statement, 1);
  const struct ptx_operand *second = unit_operand(unit, statement, 2);
  if (statement_is(statement, "mov cvt cvta")) return roundings[unit_name_in(unit, first)];
  if (statement_is(statement, "sub") && roundings[unit_name_in(unit, second)] == ROUNDING_LOW_BITS)
    return ROUNDING_DOWN;
  if (!statement_is(statement, "and") || second->reference_count) return ROUNDING_NONE;
  if (second->number == 2 || second->number == 3) return ROUNDING_LOW_BITS;
  if (second->number == ~2 || second->number == ~3) return ROUNDING_DOWN;
  return ROUNDING_NONE;
}

void values_find_roundings(struct analysis *analysis) {
  LIST_EACH (statement, analysis->unit->statements) {
    struct references results = unit_results(analysis->unit, statement);
    if (results.count != 1) continue;
    uint8_t *rounding = &analysis->values.roundings[results.items[0]];
    if (*rounding == ROUNDING_NONE) *rounding = rounding_of_result(analysis, statement);
  }
}

const struct ptx_operand *values_source(const struct analysis *analysis, const struct ptx_operand *operand) {
  const struct unit *unit = analysis->unit;
  for (int copies = 0; copies < MOST_COPIES_FOLLOWED && operand->is_simple && !operand->number; copies++) {
    const struct statement *copy = analysis->values.definitions[unit_name_in(unit, operand)];
    if (!copy || !statement_is(copy, "mov cvta") || unit_results(unit, copy).count != 1) break;
    const struct ptx_operand *source = unit_operand(unit, copy, 1);
    if (!source->is_simple) break;
    operand = source;
  }
  return operand;
}
