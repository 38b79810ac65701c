#include "inject/kernels/ptx/lanes.h"

#include "inject/kernels/ptx/barriers.h"
#include "inject/kernels/shadow/protocol.h"

static bool is_followed(const struct unit *unit, struct element element, uint32_t bits) {
  const struct name *name = &unit->names.items[element.name];
  if (element.name)
    return name->space == SPACE_REGISTER && slice_equals(element.text, name->text) && name->bits >= bits &&
           (name->bits == 16 || name->bits == 32 || name->bits == 64);
  struct tokens tokens = tokens_begin(element.text);
  bool is_negative = tokens_take(&tokens, '-');
  int64_t number;
  if (!tokens_take_number(&tokens, &number))
    return element.text.length && !slice_contains(element.text, "A7A7A7A7") &&
           !slice_contains(element.text, "a7a7a7a7");
  if (is_negative) number = (int64_t)(0 - (uint64_t)number);
  uint32_t mask = bits < 32 ? (1u << bits) - 1 : UINT32_MAX;
  return ((uint32_t)number & mask) != (POISON_WORD & mask) &&
         (bits < 64 || (uint64_t)number >> 32 != POISON_WORD);
}

static struct lanes lanes_of(const struct unit *unit, const struct statement *statement, size_t operand) {
  struct slice vector = slice_qualifier(statement->word, "v2 v4 v8");
  struct lanes lanes = {.count = vector.length ? (size_t)(vector.text[1] - '0') : 1};
  lanes.bits = slice_type_bits(statement->word) / (uint32_t)lanes.count;
  for (size_t i = 0; i < lanes.count; i++) {
    lanes.items[i] = unit_element(unit, unit_operand(unit, statement, operand), i);
    if (lanes.bits > 64 || !is_followed(unit, lanes.items[i], lanes.bits)) return (struct lanes){0};
  }
  return lanes;
}

struct lanes lanes_loaded(const struct unit *unit, const struct statement *statement) {
  return lanes_of(unit, statement, 0);
}

struct lanes lanes_stored(const struct unit *unit, const struct statement *statement) {
  return lanes_of(unit, statement,
                  statement_is(statement, "st")       ? 1
                  : slice_has(statement->word, "cas") ? 3
                                                      : 2);
}

bool lanes_may_be_shared(const struct unit *unit, const struct access *access) {
  return !access->is_passed &&
         ((access->how & HOW_SHARED) ||
          (access->space == SPACE_GENERIC && !unit->names.items[access->region.variable].space));
}

// The new value is worked out from the result, which must therefore not replace the operand.
static bool is_plain_update(const struct unit *unit, const struct statement *statement) {
  struct lanes old = lanes_loaded(unit, statement), operand = lanes_stored(unit, statement);
  return old.count == 1 && operand.count == 1 && old.bits >= 32 && old.items[0].name &&
         old.items[0].name != operand.items[0].name && !slice_has(statement->word, "f16x2 bf16x2");
}

bool lanes_are_hidden(const struct unit *unit, const struct values *values,
                      const struct statement *statement) {
  if (statement_is(statement, "call")) {
    const struct name *callee = unit_callee(unit, statement);
    return callee && !callee->function && !barriers_is_system_call(unit, statement);
  }
  if (statement_is(statement, "mapa mbarrier stmatrix tcgen05 cp tensormap clusterlaunchcontrol"))
    return true;
  struct accesses accesses = accesses_of(unit, values, statement);
  bool writes = statement_is(statement, "st atom red") || slice_has(statement->word, "store");
  if (!writes || accesses.incomplete) return writes && !slice_has(statement->word, "global");
  if (!accesses.count || !lanes_may_be_shared(unit, accesses.items)) return false;
  return statement_is(statement, "st")     ? !lanes_stored(unit, statement).count
         : statement_is(statement, "atom") ? !is_plain_update(unit, statement)
                                           : true;
}
