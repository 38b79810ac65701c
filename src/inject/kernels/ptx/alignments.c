#include "inject/kernels/ptx/alignments.h"

#include <sys/param.h>

enum { MOST_ZERO_BITS = 4 }; // enough for the widest access that is checked

static unsigned zeros_of_number(uint64_t number) {
  return (unsigned)__builtin_ctzll(number | 1u << MOST_ZERO_BITS);
}

// Nothing is known of an operand that is not simple, such as a special register.
static unsigned zeros_of_operand(const struct analysis *analysis, const struct statement *statement,
                                 size_t index) {
  const struct ptx_operand *operand = unit_operand(analysis->unit, statement, index);
  if (!operand->is_simple) return 0;
  unsigned of_number = zeros_of_number((uint64_t)operand->number);
  if (!operand->reference_count) return of_number;
  unsigned of_name = analysis->values.zero_bits[unit_name_in(analysis->unit, operand)];
  return MIN(of_number, of_name);
}

// Whether the instruction computes the low bits of one whole integer.
static bool is_plain_integer_arithmetic(const struct statement *statement) {
  return slice_has(statement->word, "u32 s32 b32 u64 s64 b64") &&
         !slice_has(statement->word, "hi sat cc f16 bf16 f32 f64 u16x2 s16x2 pack");
}

// A sum has as many zeros as the term with the fewest, and a product as many as its factors together.
static unsigned zeros_of_result(const struct analysis *analysis, const struct statement *statement) {
  if (!is_plain_integer_arithmetic(statement)) return 0;
  unsigned first = zeros_of_operand(analysis, statement, 1);
  unsigned second = zeros_of_operand(analysis, statement, 2);
  if (statement_is(statement, "mov cvt cvta")) return first;
  if (statement_is(statement, "add sub or xor selp")) return MIN(first, second);
  if (statement_is(statement, "and")) return MAX(first, second);
  if (statement_is(statement, "mul")) return first + second;
  if (statement_is(statement, "mad")) {
    unsigned of_addend = zeros_of_operand(analysis, statement, 3);
    return MIN(first + second, of_addend);
  }
  if (!statement_is(statement, "shl")) return 0;
  const struct ptx_operand *distance = unit_operand(analysis->unit, statement, 2);
  if (!operand_is_number(distance)) return first;
  return first + MIN((uint32_t)distance->number, (uint32_t)MOST_ZERO_BITS);
}

// Lowers the count of each result to what this instruction guarantees. Returns whether any has changed.
static bool lower_results(struct analysis *analysis, const struct statement *statement) {
  struct references results = unit_results(analysis->unit, statement);
  unsigned zeros = results.count == 1 ? zeros_of_result(analysis, statement) : 0;
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    uint8_t *known = &analysis->values.zero_bits[results.items[i]];
    if (zeros >= *known) continue;
    *known = (uint8_t)zeros;
    changed = true;
  }
  return changed;
}

// A register starts with the most that it could have, unless it is a parameter or nothing sets it.
void alignments_find(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  uint8_t *zero_bits = analysis->values.zero_bits;
  for (uint32_t name = 1; name < unit->names.count; name++) {
    const struct name *variable = unit_name(unit, name);
    bool is_parameter = variable->space == SPACE_PRIVATE || variable->space == SPACE_ARGUMENT;
    if (variable->alignment && name_is_variable(variable) && !is_parameter)
      zero_bits[name] = (uint8_t)zeros_of_number(variable->alignment);
  }
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) zero_bits[results.items[i]] = MOST_ZERO_BITS;
  }
  LIST_EACH (function, unit->functions) {
    for (uint32_t i = 0; i < function->parameter_count; i++) zero_bits[function->first_parameter + i] = 0;
    bool changed = true;
    while (changed) {
      changed = false;
      STATEMENT_EACH (statement, unit, function) changed |= lower_results(analysis, statement);
    }
  }
}
