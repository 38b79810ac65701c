#include "inject/kernels/ptx/payloads.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/shadow/protocol.h"

_Static_assert(POISON_WORD == 0xA7A7A7A7, "literal_may_be_poison looks for its digits");

// A register may be wider than what is loaded or stored.
// Registers of 8 bits and parts of vectors are not tested.
static bool is_testable_register(const struct unit *unit, struct element element, uint32_t bits) {
  const struct name *name = unit_name(unit, element.name);
  bool is_whole_register = name->space == SPACE_REGISTER && slice_equals(element.text, name->text);
  bool has_usual_width = name->bits == 16 || name->bits == 32 || name->bits == 64;
  return is_whole_register && has_usual_width && name->bits >= bits;
}

static bool literal_may_be_poison(struct slice text, uint32_t bits) {
  struct tokens tokens = tokens_begin(text);
  int64_t number;
  if (!tokens_take_signed_number(&tokens, &number)) // compilers write floating-point values in hexadecimal
    return !text.length || slice_contains(text, "A7A7A7A7") || slice_contains(text, "a7a7a7a7");
  uint32_t mask = payloads_mask(bits);
  if (((uint32_t)number & mask) == (POISON_WORD & mask)) return true;
  return bits >= 64 && (uint64_t)number >> 32 == POISON_WORD;
}

// A register is tested when the kernel runs, and a literal here.
static bool is_testable(const struct unit *unit, struct element element, uint32_t bits) {
  if (bits > 64) return false;
  if (element.name) return is_testable_register(unit, element, bits);
  return !literal_may_be_poison(element.text, bits);
}

static struct payload payload_of(const struct unit *unit, const struct statement *statement, size_t operand) {
  uint32_t count = slice_vector_length(statement->word);
  ASSERT_OR_RETURN(count <= MOST_ELEMENTS, (struct payload){0});
  struct payload payload = {.count = count, .bits = slice_type_bits(statement->word) / count};
  for (size_t i = 0; i < count; i++) {
    payload.elements[i] = unit_element(unit, unit_operand(unit, statement, operand), i);
    if (!is_testable(unit, payload.elements[i], payload.bits)) return (struct payload){0};
  }
  return payload;
}

struct payload payloads_loaded(const struct unit *unit, const struct statement *statement) {
  return payload_of(unit, statement, 0);
}

struct payload payloads_stored(const struct unit *unit, const struct statement *statement) {
  if (statement_is(statement, "st")) return payload_of(unit, statement, 1);
  if (slice_has(statement->word, "cas")) return payload_of(unit, statement, 3);
  return payload_of(unit, statement, 2);
}

static bool may_be_shared(const struct unit *unit, const struct access *access) {
  if (access->is_call_argument) return false;
  if (access->how & HOW_SHARED) return true;
  return access->space == SPACE_GENERIC && unit_name(unit, access->region.variable)->space == SPACE_GENERIC;
}

bool payloads_may_store_to_shared(const struct unit *unit, const struct access *access) {
  return (access->how & HOW_WRITES) && may_be_shared(unit, access);
}

// What an atomic update leaves is worked out from its result, which must therefore not replace its operand.
static bool is_testable_update(const struct unit *unit, const struct statement *update) {
  struct payload old = payloads_loaded(unit, update);
  struct payload operand = payloads_stored(unit, update);
  if (old.count != 1 || operand.count != 1) return false;
  if (old.bits < 32 || slice_has(update->word, "f16x2 bf16x2")) return false;
  uint32_t result = old.elements[0].name;
  return result && result != operand.elements[0].name;
}

// Besides stores that cannot be tested, this counts instructions through which the hardware, another
// thread block or unknown code may write.
static bool is_hidden_store(const struct analysis *analysis, const struct statement *statement) {
  const struct unit *unit = analysis->unit;
  if (statement_is(statement, "call"))
    return calls_is_external(unit, statement) && calls_may_run_user_code(unit, statement);
  if (statement_is(statement, "mapa mbarrier stmatrix tcgen05 cp tensormap clusterlaunchcontrol"))
    return true;
  struct accesses accesses = accesses_of(analysis, statement);
  bool stores = statement_is(statement, "st atom red") || slice_has(statement->word, "store");
  if (!stores) return accesses.writes_unseen; // as an unknown instruction is taken to
  if (accesses.is_incomplete) return !slice_has(statement->word, "global");
  if (accesses.count && accesses.items[0].is_in_cluster) return true;
  if (!accesses.count || !may_be_shared(unit, &accesses.items[0])) return false;
  if (statement_is(statement, "st")) return !payloads_stored(unit, statement).count;
  if (statement_is(statement, "atom")) return !is_testable_update(unit, statement);
  return true; // red has no result from which to tell what it leaves, and a matrix is not tested
}

bool payloads_has_hidden_store(const struct analysis *analysis, const struct function *function) {
  STATEMENT_EACH (statement, analysis->unit, function)
    if (is_hidden_store(analysis, statement)) return true;
  return false;
}

void payloads_find_hidden_stores(struct analysis *analysis) {
  bool found = analysis->is_linked;
  LIST_EACH (function, analysis->unit->functions)
    if (!found && !function->is_kernel) found = payloads_has_hidden_store(analysis, function);
  analysis->functions_hide_stores = found;
}
