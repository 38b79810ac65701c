#include "inject/kernels/ptx/regions.h"

#include "inject/kernels/ptx/analysis.h"

// An origin is the name of a variable, or of a register that stands for a local array, or else one of these.
static const uint32_t ORIGIN_UNSET = 0;             // no instruction that sets it has been seen yet
static const uint32_t ORIGIN_NONE = UINT32_MAX - 1; // it is derived from no variable
static const uint32_t ORIGIN_MIXED = UINT32_MAX;    // it may be derived from several
// This is added to the origin of an address that went through mapa. Alone, it stands for any shared variable.
static const uint32_t IN_CLUSTER = 1u << 30;

static bool is_known(uint32_t origin) {
  return origin != ORIGIN_UNSET && origin != ORIGIN_NONE && origin != ORIGIN_MIXED;
}

static uint32_t mapped_into_cluster(uint32_t origin) {
  if (origin == ORIGIN_UNSET) return origin;
  return is_known(origin) ? origin | IN_CLUSTER : IN_CLUSTER;
}

// The origin of a value that is sometimes one and sometimes the other.
static uint32_t either(uint32_t a, uint32_t b) {
  if (a == ORIGIN_UNSET || a == b) return b;
  if (b == ORIGIN_UNSET) return a;
  if (!is_known(a) || !is_known(b)) return ORIGIN_MIXED;
  if ((a | IN_CLUSTER) == (b | IN_CLUSTER)) return a | IN_CLUSTER;
  return (a & b & IN_CLUSTER) ? IN_CLUSTER : ORIGIN_MIXED;
}

// An address plus an offset keeps its origin.
// The sum of two addresses has no meaning that can be relied on.
static uint32_t sum(uint32_t a, uint32_t b) {
  if (a == ORIGIN_UNSET || b == ORIGIN_UNSET) return ORIGIN_UNSET;
  if (a == ORIGIN_NONE) return b;
  if (b == ORIGIN_NONE) return a;
  return ORIGIN_MIXED;
}

// Anything but an offset may turn a pointer to one variable into a pointer to another.
static uint32_t scrambled(uint32_t origin) {
  if (origin == ORIGIN_UNSET || origin == ORIGIN_NONE) return origin;
  return ORIGIN_MIXED;
}

static uint32_t origin_of_operand(const struct analysis *analysis, const struct statement *statement,
                                  size_t index) {
  struct references names = unit_names_in(analysis->unit, unit_operand(analysis->unit, statement, index));
  uint32_t origin = ORIGIN_NONE;
  for (size_t i = 0; i < names.count; i++) origin = sum(origin, analysis->values.origins[names.items[i]]);
  return names.count > 1 ? scrambled(origin) : origin;
}

// A pointer less another 64-bit register, which may be a pointer of unknown origin, may be a mere distance.
static bool subtracts_offset(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "sub")) return false;
  return slice_type_bits(statement->word) < 64 || !unit_operand(unit, statement, 2)->reference_count;
}

// Copies, offsets and choices keep an origin. A loaded value has none, unless it was saved in the frame.
static uint32_t origin_of_results(const struct analysis *analysis, const struct statement *statement,
                                  struct references results) {
  uint32_t saved = analysis->values.saved[results.items[0]];
  if (saved) return analysis->values.origins[saved];
  if (statement_is(statement, "ld ldu atom call setp set")) return ORIGIN_NONE;

  uint32_t first = origin_of_operand(analysis, statement, 1);
  uint32_t second = origin_of_operand(analysis, statement, 2);
  if (results.count == 1) {
    if (statement_is(statement, "mov cvt cvta")) return first;
    if (statement_is(statement, "mapa")) return mapped_into_cluster(first);
    if (statement_is(statement, "add")) return sum(first, second);
    if (subtracts_offset(analysis->unit, statement)) return sum(first, scrambled(second));
    if (statement_is(statement, "selp")) return either(first, second);
    if (statement_is(statement, "mad"))
      return sum(scrambled(sum(first, second)), origin_of_operand(analysis, statement, 3));
  }
  uint32_t of_all = first;
  for (size_t i = 2; i < statement->operand_count; i++)
    of_all = sum(of_all, origin_of_operand(analysis, statement, i));
  return scrambled(of_all);
}

// Returns whether anything has changed, as does the next function.
static bool propagate(struct analysis *analysis, const struct statement *statement) {
  struct references results = unit_results(analysis->unit, statement);
  if (!results.count || analysis->values.array_bytes[results.items[0]]) return false;
  uint32_t origin = origin_of_results(analysis, statement, results);
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    if (unit_name(analysis->unit, results.items[i])->space != SPACE_REGISTER) continue;
    uint32_t *known = &analysis->values.origins[results.items[i]];
    uint32_t joined = either(*known, origin);
    changed |= joined != *known;
    *known = joined;
  }
  return changed;
}

static bool propagate_through(struct analysis *analysis, const struct function *function) {
  bool changed = false;
  STATEMENT_EACH (statement, analysis->unit, function) changed |= propagate(analysis, statement);
  return changed;
}

// A variable is its own origin. A register that nothing sets, such as a parameter, has none. Those that
// stand for local arrays have theirs already.
static void set_first_origins(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  struct values *values = &analysis->values;
  values->origins[0] = ORIGIN_NONE;
  for (uint32_t name = 1; name < unit->names.count; name++) {
    if (values->array_bytes[name]) continue;
    values->origins[name] = name_is_variable(unit_name(unit, name)) ? name : ORIGIN_NONE;
  }
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) {
      uint32_t name = results.items[i];
      if (unit_name(unit, name)->space == SPACE_REGISTER && !values->array_bytes[name])
        values->origins[name] = ORIGIN_UNSET;
    }
  }
}

void regions_find(struct analysis *analysis) {
  set_first_origins(analysis);
  bool changed = true;
  while (changed) {
    changed = false;
    LIST_EACH (function, analysis->unit->functions)
      while (propagate_through(analysis, function)) changed = true;
  }
}

struct region regions_of(const struct analysis *analysis, uint32_t name) {
  const struct values *values = &analysis->values;
  uint32_t origin = values->origins[name];
  if (!is_known(origin)) return (struct region){0};
  bool is_in_cluster = origin & IN_CLUSTER;
  origin &= ~IN_CLUSTER;
  if (!values->array_bytes[origin]) {
    uint64_t bytes = unit_name(analysis->unit, origin)->bytes;
    return (struct region){.variable = origin, .bytes = bytes, .is_in_cluster = is_in_cluster};
  }
  struct fixed_address array = values->fixed[origin];
  return (struct region){
      .variable = array.variable, .offset = array.offset, .bytes = values->array_bytes[origin]};
}
