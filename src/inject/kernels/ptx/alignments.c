#include "inject/kernels/ptx/alignments.h"

static unsigned least(unsigned a, unsigned b) { return a < b ? a : b; }

static unsigned zeros_of(const struct values *values, const struct unit *unit,
                         const struct statement *statement, size_t index) {
  const struct ptx_operand *operand = unit_operand(unit, statement, index);
  if (!operand->is_simple) return 0;
  unsigned of_number = (unsigned)__builtin_ctzll((uint64_t)operand->number | 1u << MOST_ZERO_BITS);
  return operand->reference_count ? least(of_number, values->zero_bits[unit_name_in(unit, operand)])
                                  : of_number;
}

static unsigned zeros_of_result(const struct values *values, const struct unit *unit,
                                const struct statement *statement) {
  if (unit_results(unit, statement).count != 1 || !slice_has(statement->word, "u32 s32 b32 u64 s64 b64") ||
      slice_has(statement->word, "hi sat cc f16 bf16 f32 f64 u16x2 s16x2 pack"))
    return 0;
  unsigned a = zeros_of(values, unit, statement, 1), b = zeros_of(values, unit, statement, 2);
  const struct ptx_operand *second = unit_operand(unit, statement, 2);
  if (statement_is(statement, "mov cvt cvta")) return a;
  if (statement_is(statement, "add sub or xor selp")) return least(a, b);
  if (statement_is(statement, "and")) return a > b ? a : b;
  if (statement_is(statement, "mul")) return a + b;
  if (statement_is(statement, "mad")) return least(a + b, zeros_of(values, unit, statement, 3));
  if (!statement_is(statement, "shl")) return 0;
  return second->is_simple && !second->reference_count ? a + least((uint32_t)second->number, MOST_ZERO_BITS)
                                                       : a;
}

static bool lower(struct values *values, const struct unit *unit, const struct statement *statement) {
  struct references results = unit_results(unit, statement);
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    unsigned zeros = zeros_of_result(values, unit, statement);
    if (zeros >= values->zero_bits[results.items[i]]) continue;
    values->zero_bits[results.items[i]] = (uint8_t)zeros;
    changed = true;
  }
  return changed;
}

// A register starts with the most that it could have, unless it is a parameter or nothing sets it.
void alignments_find(struct values *values, const struct unit *unit) {
  for (uint32_t name = 1; name < unit->names.count; name++) {
    const struct name *variable = &unit->names.items[name];
    if (variable->alignment && variable->space < SPACE_PRIVATE)
      values->zero_bits[name] = (uint8_t)__builtin_ctz(variable->alignment | 1u << MOST_ZERO_BITS);
  }
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) values->zero_bits[results.items[i]] = MOST_ZERO_BITS;
  }
  LIST_EACH (function, unit->functions) {
    for (uint32_t i = 0; i < function->parameter_count; i++)
      values->zero_bits[function->first_parameter + i] = 0;
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t at = function->header; at < function->end; at++)
        changed |= lower(values, unit, &unit->statements.items[at]);
    }
  }
}
