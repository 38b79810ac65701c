#include "inject/kernels/ptx/roots.h"

#include "inject/kernels/ptx/loops.h"

#include <stdlib.h>

// PTX has no types for pointers. Any 64 bits that were loaded may be one, and what went through cvta is one.
enum rank { RANK_UNSET, RANK_NUMBER, RANK_LOADED, RANK_POINTER };

enum taint {
  OF_A_POINTER = 1, // it depends on a root that is used as a pointer
  LOOSE = 2,        // and in some other way than by being offset, so it may lead from one block to another
};

struct lead {
  uint32_t root, rival; // the first is 0 for more than two, and for a variable; the second is higher, or 0
  uint8_t rank, taints;
  bool is_used_as_pointer; // of a root
};

struct tracer {
  const struct unit *unit;
  const struct values *values;
  struct roots roots;
  const struct function *function;
  bool *memory_is_loose; // a loose value may have been stored where this function can load it
  bool changed;
};

static const struct lead NUMBER = {.rank = RANK_NUMBER};

static struct lead lead_of(const struct tracer *tracer, const struct statement *statement, size_t index) {
  const struct ptx_operand *operand = unit_operand(tracer->unit, statement, index);
  return operand->reference_count == 1 ? tracer->roots.leads[unit_name_in(tracer->unit, operand)] : NUMBER;
}

static void add_root(struct lead *lead, uint32_t root) {
  if (root && (root == lead->root || root == lead->rival)) return;
  bool fits = root && lead->root && !lead->rival;
  lead->rival = !fits ? 0 : root > lead->root ? root : lead->root;
  lead->root = !fits ? 0 : root < lead->root ? root : lead->root;
}

static struct lead either(struct lead a, struct lead b) {
  if (!a.rank || !b.rank) return a.rank ? a : b;
  struct lead joined = {a.root, a.rival, .rank = a.rank > b.rank ? a.rank : b.rank};
  add_root(&joined, b.root);
  if (b.rival) add_root(&joined, b.rival);
  return joined;
}

static bool is_mask(const struct unit *unit, const struct statement *statement) {
  const struct ptx_operand *bits = unit_operand(unit, statement, 2);
  return bits->is_simple && !bits->reference_count &&
         (statement_is(statement, "and") ? bits->number < 0 : statement_is(statement, "or"));
}

// Which operand the result is an offset from, or 0. Compilers put the pointer first where nothing else tells.
static size_t pointer_operand(const struct tracer *tracer, const struct statement *statement) {
  if (statement_is(statement, "add"))
    return lead_of(tracer, statement, 2).rank > lead_of(tracer, statement, 1).rank ? 2 : 1;
  if (statement_is(statement, "sub")) return lead_of(tracer, statement, 2).rank < RANK_POINTER ? 1 : 0;
  if (statement_is(statement, "mad")) return 3;
  return statement_is(statement, "mov cvta") || is_mask(tracer->unit, statement);
}

static bool is_load(const struct statement *statement) { return statement_is(statement, "ld ldu"); }

static struct lead lead_of_result(const struct tracer *tracer, const struct statement *statement,
                                  uint32_t result) {
  const struct name *name = &tracer->unit->names.items[result];
  if (name->bits != 64 || slice_has(statement->word, "f64")) return NUMBER;
  if (tracer->values->saved[result]) return tracer->roots.leads[tracer->values->saved[result]];
  if (is_load(statement) && slice_has(statement->word, "u64 s64 b64"))
    return (struct lead){tracer->values->definitions[result] && !name->is_inner ? result : 0,
                         .rank = RANK_LOADED};
  if (statement_is(statement, "selp"))
    return either(lead_of(tracer, statement, 1), lead_of(tracer, statement, 2));
  size_t index = pointer_operand(tracer, statement);
  if (!index) return NUMBER;
  struct lead lead = lead_of(tracer, statement, index);
  if (statement_is(statement, "cvta") && lead.rank) lead.rank = RANK_POINTER;
  if (!statement_is(statement, "add")) return lead;
  struct lead other = lead_of(tracer, statement, 3 - index);
  if (other.rank == RANK_POINTER) lead.root = lead.rival = 0;
  return other.rank ? lead : other;
}

static void pass_on_leads(struct tracer *tracer, const struct statement *statement) {
  struct references results = unit_results(tracer->unit, statement);
  for (size_t i = 0; i < results.count; i++) {
    struct lead *known = &tracer->roots.leads[results.items[i]];
    struct lead joined = either(*known, lead_of_result(tracer, statement, results.items[i]));
    tracer->changed |=
        joined.root != known->root || joined.rival != known->rival || joined.rank != known->rank;
    *known = (struct lead){joined.root, joined.rival, .rank = joined.rank};
  }
}

static void note_pointers(struct tracer *tracer, const struct statement *statement) {
  for (size_t i = 0; i < statement->operand_count; i++) {
    if (!unit_operand(tracer->unit, statement, i)->is_address && !(i && statement_is(statement, "cvta")))
      continue;
    struct lead lead = lead_of(tracer, statement, i);
    tracer->roots.leads[lead.root].is_used_as_pointer = tracer->roots.leads[lead.rival].is_used_as_pointer =
        true;
  }
}

static unsigned taints_of(const struct tracer *tracer, const struct statement *statement, size_t index) {
  const struct ptx_operand *operand = unit_operand(tracer->unit, statement, index);
  unsigned taints = 0;
  for (uint32_t i = 0; i < operand->reference_count; i++)
    taints |= tracer->roots.leads[tracer->unit->references.items[operand->first_reference + i]].taints;
  return taints;
}

static unsigned taints_of_load(const struct tracer *tracer, const struct statement *statement,
                               uint32_t result) {
  const struct lead *lead = &tracer->roots.leads[result];
  bool is_argument = roots_argument(tracer->unit, tracer->values, tracer->function, result).is_known;
  // A pointer that was derived in one turn of a loop may outlive its root, which the next turn loads again.
  bool is_replaced =
      lead->is_used_as_pointer && tracer->roots.loop_depths[statement - tracer->unit->statements.items];
  return (lead->is_used_as_pointer ? OF_A_POINTER : 0) |
         (!is_argument && (is_replaced || *tracer->memory_is_loose) ? LOOSE : 0);
}

static unsigned taints_of_result(const struct tracer *tracer, const struct statement *statement,
                                 uint32_t result) {
  if (tracer->values->saved[result]) return tracer->roots.leads[tracer->values->saved[result]].taints;
  if (is_load(statement) || statement_is(statement, "atom call"))
    return taints_of_load(tracer, statement, result);
  if (tracer->unit->names.items[result].bits == 1) return 0;
  size_t pointer = is_mask(tracer->unit, statement) ? 0 : pointer_operand(tracer, statement);
  bool is_whole = tracer->unit->names.items[result].bits == 64;
  unsigned taints = 0;
  for (size_t i = 1; i < statement->operand_count; i++) {
    unsigned own = taints_of(tracer, statement, i);
    taints |= own && !(is_whole && (i == pointer || statement_is(statement, "selp"))) ? own | LOOSE : own;
  }
  // Taking away what may be a pointer gives a distance, whether the other one is added before or after.
  size_t taken = statement_is(statement, "sub") ? 2 : statement_is(statement, "neg not");
  return taken && lead_of(tracer, statement, taken).rank > RANK_NUMBER ? taints | LOOSE : taints;
}

static void pass_on_taints(struct tracer *tracer, const struct statement *statement) {
  struct references results = unit_results(tracer->unit, statement);
  for (size_t i = 0; i < results.count; i++) {
    struct lead *lead = &tracer->roots.leads[results.items[i]];
    unsigned taints = lead->taints | taints_of_result(tracer, statement, results.items[i]);
    tracer->changed |= taints != lead->taints;
    lead->taints = (uint8_t)taints;
  }
  if (*tracer->memory_is_loose || !statement_is(statement, "st atom red call")) return;
  for (size_t i = unit_has_result(tracer->unit, statement); i < statement->operand_count; i++)
    if (!unit_operand(tracer->unit, statement, i)->is_address && (taints_of(tracer, statement, i) & LOOSE))
      tracer->changed = *tracer->memory_is_loose = true;
}

typedef void pass(struct tracer *tracer, const struct statement *statement);

static void pass_through(struct tracer *tracer, const struct function *function, pass *step) {
  tracer->function = function;
  do {
    tracer->changed = false;
    for (size_t at = function->header; at < function->end; at++)
      step(tracer, &tracer->unit->statements.items[at]);
  } while (tracer->changed);
}

// `is_loose` is by function, and then for any that a pointer or another unit may lead to.
static bool calls_loose(const struct unit *unit, const struct function *function, const bool *is_loose) {
  for (size_t at = function->header; at < function->end; at++) {
    if (!statement_is(&unit->statements.items[at], "call")) continue;
    const struct name *callee = unit_callee(unit, &unit->statements.items[at]);
    if (is_loose[callee && callee->function ? callee->function - 1 : unit->functions.count]) return true;
  }
  return false;
}

static void find_taints_in(struct tracer *tracer, const struct function *function, bool *memory_is_loose) {
  tracer->memory_is_loose = memory_is_loose;
  pass_through(tracer, function, pass_on_taints);
}

// A kernel shares its memory with what it calls. A function is taken to share it with all.
static void find_taints(struct tracer *tracer, bool linked) {
  const struct unit *unit = tracer->unit;
  size_t count = unit->functions.count;
  bool *is_loose = memory_zeroed(count + 1), any = linked;
  is_loose[count] = linked;
  for (size_t i = 0; i < count; i++) {
    find_taints_in(tracer, &unit->functions.items[i], &is_loose[i]);
    is_loose[count] |= is_loose[i] && !unit->functions.items[i].is_kernel;
    any |= is_loose[i];
  }
  for (bool changed = any; changed;) {
    changed = false;
    for (size_t i = 0; i < count; i++)
      if (!is_loose[i] && calls_loose(unit, &unit->functions.items[i], is_loose))
        changed = is_loose[i] = true;
  }
  for (size_t i = 0; i < count; i++)
    find_taints_in(tracer, &unit->functions.items[i],
                   unit->functions.items[i].is_kernel ? &is_loose[i] : &any);
  tracer->memory_is_loose = NULL;
  free(is_loose);
}

struct roots roots_analyse(const struct unit *unit, const struct values *values, bool linked) {
  struct tracer tracer = {
      unit, values, .roots = {memory_zeroed(unit->names.count * sizeof(struct lead)), loops_depths(unit)}};
  for (uint32_t name = 0; name < unit->names.count; name++)
    tracer.roots.leads[name].rank =
        name && unit->names.items[name].space < SPACE_REGISTER ? RANK_POINTER : RANK_NUMBER;
  LIST_EACH (statement, unit->statements) {
    struct references results = unit_results(unit, statement);
    for (size_t i = 0; i < results.count; i++) tracer.roots.leads[results.items[i]].rank = RANK_UNSET;
  }
  LIST_EACH (function, unit->functions) pass_through(&tracer, function, pass_on_leads);
  LIST_EACH (statement, unit->statements) note_pointers(&tracer, statement);
  find_taints(&tracer, linked);
  return tracer.roots;
}

void roots_free(struct roots *roots) {
  free(roots->leads);
  free(roots->loop_depths);
}

struct root_pair roots_of(const struct roots *roots, uint32_t name) {
  return (struct root_pair){roots->leads[name].root, roots->leads[name].rival};
}

bool roots_is_sure(const struct roots *roots, uint32_t name) {
  return roots->leads[name].root && !roots->leads[name].rival && !(roots->leads[name].taints & LOOSE);
}

struct argument roots_argument(const struct unit *unit, const struct values *values,
                               const struct function *function, uint32_t root) {
  const struct statement *load = values->definitions[root];
  if (!load || !is_load(load) || !function->is_kernel) return (struct argument){0};
  const struct ptx_operand *address = unit_operand(unit, load, 1);
  struct fixed_address fixed = values->fixed[unit_name_in(unit, address)];
  struct argument argument = {true, fixed.variable - function->first_parameter,
                              (uint32_t)fixed.offset + (uint32_t)address->number};
  if (argument.parameter >= function->parameter_count || !address->is_simple) return (struct argument){0};
  for (size_t i = 0;; i++, argument.offset += unit->names.items[root].bits / 8) {
    struct element element = unit_element(unit, unit_operand(unit, load, 0), i);
    if (element.name == root || !element.text.length) break;
  }
  uint64_t end = (uint64_t)argument.offset + unit->names.items[root].bits / 8;
  argument.is_known = end <= unit->names.items[fixed.variable].bytes;
  return argument;
}
