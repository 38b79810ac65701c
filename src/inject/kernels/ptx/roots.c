#include "inject/kernels/ptx/roots.h"

#include "inject/kernels/ptx/analysis.h"

#include <sys/param.h>

// PTX has no type for pointers, so each value has a score. Of two that are added, the higher is the pointer.
enum {
  SCORE_UNSET = 0,   // no instruction that sets it has been seen yet
  SCORE_NUMBER = 1,  // it is no pointer
  SCORE_LOADED = 2,  // any 64 bits that were loaded may be one
  SCORE_POINTER = 3, // it is a variable's address, or went through cvta
};

static const struct provenance NUMBER = {.score = SCORE_NUMBER};

static struct provenance provenance_of_operand(const struct analysis *analysis,
                                               const struct statement *statement, size_t index) {
  const struct ptx_operand *operand = unit_operand(analysis->unit, statement, index);
  if (operand->reference_count != 1) return NUMBER;
  return analysis->provenances[unit_name_in(analysis->unit, operand)];
}

static uint8_t score_of_operand(const struct analysis *analysis, const struct statement *statement,
                                size_t index) {
  return provenance_of_operand(analysis, statement, index).score;
}

// A root of 0 stands for an unknown one. With that, or with a third, nothing is known any more.
static struct root_pair with_root(struct root_pair roots, uint32_t root) {
  if (!root || !roots.first) return (struct root_pair){0};
  if (root == roots.first || root == roots.second) return roots;
  if (roots.second) return (struct root_pair){0};
  return (struct root_pair){.first = MIN(root, roots.first), .second = MAX(root, roots.first)};
}

// The provenance of a value that is sometimes one and sometimes the other.
static struct provenance either(struct provenance a, struct provenance b) {
  if (a.score == SCORE_UNSET) return b;
  if (b.score == SCORE_UNSET) return a;
  struct root_pair roots = with_root(a.roots, b.roots.first);
  if (b.roots.second) roots = with_root(roots, b.roots.second);
  return (struct provenance){.roots = roots, .score = MAX(a.score, b.score)};
}

bool roots_is_masking(const struct unit *unit, const struct statement *statement) {
  const struct ptx_operand *mask = unit_operand(unit, statement, 2);
  if (!operand_is_number(mask)) return false;
  bool keeps_high_bits = mask->number < 0;
  return statement_is(statement, "or") || (statement_is(statement, "and") && keeps_high_bits);
}

size_t roots_base_operand(const struct analysis *analysis, const struct statement *statement) {
  if (statement_is(statement, "add")) { // compilers put the pointer first where nothing else tells
    bool is_second = score_of_operand(analysis, statement, 2) > score_of_operand(analysis, statement, 1);
    return is_second ? 2 : 1;
  }
  if (statement_is(statement, "sub")) {
    bool gives_distance = score_of_operand(analysis, statement, 2) == SCORE_POINTER;
    return gives_distance ? 0 : 1;
  }
  if (statement_is(statement, "mad")) return 3;
  if (statement_is(statement, "mov cvta") || roots_is_masking(analysis->unit, statement)) return 1;
  return 0;
}

// The checks read a root's register, so it must keep its value and stay in sight.
static struct provenance provenance_of_load(const struct analysis *analysis, uint32_t result) {
  struct provenance provenance = {.score = SCORE_LOADED};
  if (analysis->values.definitions[result] && !unit_name(analysis->unit, result)->is_inner)
    provenance.roots.first = result;
  return provenance;
}

// The sum of two pointers belongs to neither.
static struct provenance provenance_of_sum(struct provenance base, struct provenance offset) {
  if (offset.score == SCORE_UNSET) return offset;
  if (offset.score == SCORE_POINTER) base.roots = (struct root_pair){0};
  return base;
}

// Only a 64-bit integer can be a pointer. A load starts a new root, and copies and offsets pass one on.
static struct provenance provenance_of_result(const struct analysis *analysis,
                                              const struct statement *statement, uint32_t result) {
  if (unit_name(analysis->unit, result)->bits != 64 || slice_has(statement->word, "f64")) return NUMBER;
  uint32_t saved = analysis->values.saved[result];
  if (saved) return analysis->provenances[saved];
  if (statement_is(statement, "ld ldu") && slice_has(statement->word, "u64 s64 b64"))
    return provenance_of_load(analysis, result);
  if (statement_is(statement, "selp"))
    return either(provenance_of_operand(analysis, statement, 1),
                  provenance_of_operand(analysis, statement, 2));

  size_t base_index = roots_base_operand(analysis, statement);
  if (!base_index) return NUMBER;
  struct provenance base = provenance_of_operand(analysis, statement, base_index);
  if (statement_is(statement, "add")) {
    size_t offset_index = base_index == 1 ? 2 : 1;
    return provenance_of_sum(base, provenance_of_operand(analysis, statement, offset_index));
  }
  if (statement_is(statement, "cvta") && base.score != SCORE_UNSET) base.score = SCORE_POINTER;
  return base;
}

// Returns whether anything has changed.
static bool propagate(struct analysis *analysis, const struct statement *statement) {
  struct references results = unit_results(analysis->unit, statement);
  bool changed = false;
  for (size_t i = 0; i < results.count; i++) {
    struct provenance *known = &analysis->provenances[results.items[i]];
    struct provenance joined = either(*known, provenance_of_result(analysis, statement, results.items[i]));
    changed |= joined.roots.first != known->roots.first || joined.roots.second != known->roots.second ||
               joined.score != known->score;
    *known = joined;
  }
  return changed;
}

void roots_find(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  analysis->provenances = memory_zeroed(unit->names.count * sizeof *analysis->provenances);
  for (uint32_t name = 0; name < unit->names.count; name++) {
    bool is_variable = name && name_is_variable(unit_name(unit, name));
    analysis->provenances[name].score = is_variable ? SCORE_POINTER : SCORE_NUMBER;
  }
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) analysis->provenances[results.items[i]].score = SCORE_UNSET;
  }
  LIST_EACH (function, unit->functions) {
    bool changed = true;
    while (changed) {
      changed = false;
      STATEMENT_EACH (statement, unit, function) changed |= propagate(analysis, statement);
    }
  }
}

struct root_pair roots_of(const struct analysis *analysis, uint32_t name) {
  return analysis->provenances[name].roots;
}

struct root_pair roots_of_operand(const struct analysis *analysis, const struct statement *statement,
                                  size_t index) {
  return provenance_of_operand(analysis, statement, index).roots;
}

bool roots_operand_may_be_pointer(const struct analysis *analysis, const struct statement *statement,
                                  size_t index) {
  return score_of_operand(analysis, statement, index) > SCORE_NUMBER;
}

// Which element of a load's result is this register. It is 0 unless the load is of a vector.
static uint32_t element_index(const struct unit *unit, const struct statement *load, uint32_t name) {
  for (uint32_t index = 0;; index++) {
    struct element element = unit_element(unit, unit_operand(unit, load, 0), index);
    if (element.name == name || !element.text.length) return index;
  }
}

struct argument roots_argument(const struct analysis *analysis, const struct function *function,
                               uint32_t root) {
  const struct unit *unit = analysis->unit;
  const struct statement *load = analysis->values.definitions[root];
  if (!load || !statement_is(load, "ld ldu") || !function->is_kernel) return (struct argument){0};
  const struct ptx_operand *address = unit_operand(unit, load, 1);
  struct fixed_address fixed = analysis->values.fixed[unit_name_in(unit, address)];
  uint32_t parameter = fixed.variable - function->first_parameter; // it wraps round for an earlier name
  if (parameter >= function->parameter_count || !address->is_simple) return (struct argument){0};

  uint32_t bytes = unit_name(unit, root)->bits / 8;
  uint32_t offset =
      (uint32_t)fixed.offset + (uint32_t)address->number + element_index(unit, load, root) * bytes;
  bool is_inside = (uint64_t)offset + bytes <= unit_name(unit, fixed.variable)->bytes;
  return (struct argument){.is_known = is_inside, .parameter = parameter, .offset = offset};
}
