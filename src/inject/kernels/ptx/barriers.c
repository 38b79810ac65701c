#include "inject/kernels/ptx/barriers.h"

#include <stdlib.h>

// Barriers in functions, and their rivals, are one group in all units, so that its rounds agree everywhere.
enum { COMMON_GROUP = 0, COMMON_ROUNDS = 4, MOST_ROUNDS = 6 };

// Only at the first do all threads stop: some may go on past the others.
enum role { ROLE_NONE, ROLE_WAITS, ROLE_COUNTS, ROLE_CALLS };
typedef enum role role_finder(const struct unit *unit, const struct values *values,
                              const struct statement *statement);

// One for each statement. The first, which is .version, stands for the common group.
struct node {
  enum role role;
  bool leads_to_barrier;
  size_t parent;
  size_t target; // of a branch: its label, or the last label of all where it is indirect
  size_t same_name, earlier_label;
  uint32_t members; // of a group's root, like the next two
  bool mixed;
  int64_t waits_for;
};

bool barriers_is_system_call(const struct unit *unit, const struct statement *call) {
  const struct name *callee = unit_callee(unit, call);
  return callee && !callee->function && slice_is_among(callee->text, "vprintf malloc free __assertfail");
}

// Only barrier 0 is checked, where it is for the whole block.
static enum role role_of_barrier(const struct unit *unit, const struct values *values,
                                 const struct statement *statement) {
  if (!statement_is(statement, "bar barrier") || slice_has(statement->word, "warp cluster")) return ROLE_NONE;
  bool reduces = slice_has(statement->word, "red");
  const struct ptx_operand *number = values_source(values, unit, unit_operand(unit, statement, reduces));
  if (number->reference_count || !number->is_simple) return ROLE_COUNTS;
  if (number->number) return ROLE_NONE;
  return statement->operand_count == (reduces ? 3 : 1) ? ROLE_WAITS : ROLE_COUNTS;
}

const struct ptx_operand *barriers_mask_of(const struct unit *unit, const struct statement *statement) {
  bool is_of_warp = statement_is(statement, "shfl vote match redux") ||
                    (statement_is(statement, "bar") && slice_has(statement->word, "warp"));
  const struct ptx_operand *mask = unit_operand(unit, statement, statement->operand_count - 1);
  return is_of_warp && slice_has(statement->word, "sync") && mask->is_simple ? mask : NULL;
}

static enum role role_in_warp(const struct unit *unit, const struct values *values,
                              const struct statement *statement) {
  const struct ptx_operand *mask = barriers_mask_of(unit, statement);
  if (mask) return mask_is_full(unit, values, mask) ? ROLE_WAITS : ROLE_COUNTS;
  return role_of_barrier(unit, values, statement) == ROLE_WAITS ? ROLE_WAITS : ROLE_NONE;
}

static bool is_aligned(const struct statement *statement) {
  return statement_is(statement, "bar") || slice_has(statement->word, "aligned");
}

static size_t root_of(struct node *nodes, size_t at) {
  while (nodes[at].parent != at) at = nodes[at].parent = nodes[nodes[at].parent].parent;
  return at;
}

static void unite(struct node *nodes, size_t a, size_t b) {
  a = root_of(nodes, a);
  b = root_of(nodes, b);
  nodes[a > b ? a : b].parent = a > b ? b : a;
}

// Inner scopes may repeat a label, and then a branch is taken to go to any of that name.
static void find_targets(const struct unit *unit, const struct function *function, struct node *nodes) {
  struct table labels = {0};
  size_t last_label = 0;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    if (statement->kind != STATEMENT_LABEL) continue;
    void **slot = table_slot(&labels, statement->word.text, statement->word.length);
    nodes[at].same_name = (size_t)*slot;
    nodes[at].earlier_label = last_label;
    *slot = (void *)(last_label = at);
  }
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    struct slice label = unit_operand(unit, statement, 0)->text;
    if (statement_is(statement, "bra"))
      nodes[at].target = (size_t)table_get(&labels, label.text, label.length);
    if (statement_is(statement, "brx")) nodes[at].target = last_label;
  }
  table_free(&labels, NULL);
}

static bool follow(struct node *nodes, size_t from, size_t to) {
  if (!nodes[to].leads_to_barrier) return false;
  unite(nodes, from, to);
  bool is_new = !nodes[from].leads_to_barrier;
  nodes[from].leads_to_barrier = true;
  return is_new;
}

// Joins each statement to the barriers that can come next, and so those to each other.
static void join_rivals(const struct unit *unit, const struct function *function, struct node *nodes) {
  find_targets(unit, function, nodes);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t at = function->end - 1; at-- > function->header;) {
      const struct statement *statement = &unit->statements.items[at];
      bool stops = nodes[at].role == ROLE_WAITS || statement_is(statement, "bra brx ret exit trap");
      if (!stops || statement->guard) changed |= follow(nodes, at, at + 1);
      for (size_t label = nodes[at].target; label;
           label = statement_is(statement, "brx") ? nodes[label].earlier_label : nodes[label].same_name)
        changed |= follow(nodes, at, label);
    }
  }
}

static void find_groups(const struct unit *unit, const struct values *values, struct node *nodes, bool linked,
                        role_finder *role_of) {
  bool calls_may_wait = linked;
  for (size_t at = 0; at < unit->statements.count; at++)
    nodes[at] = (struct node){role_of(unit, values, &unit->statements.items[at]), .parent = at};
  LIST_EACH (function, unit->functions)
    for (size_t at = function->header; at < function->end; at++)
      calls_may_wait |= nodes[at].role && !function->is_kernel;
  LIST_EACH (function, unit->functions)
    for (size_t at = function->header; at < function->end; at++) {
      const struct statement *statement = &unit->statements.items[at];
      if (calls_may_wait && statement_is(statement, "call") && !barriers_is_system_call(unit, statement))
        nodes[at].role = ROLE_CALLS;
      nodes[at].leads_to_barrier = nodes[at].role;
      if (nodes[at].role == ROLE_CALLS || (nodes[at].role && !function->is_kernel))
        unite(nodes, COMMON_GROUP, at);
    }
  LIST_EACH (function, unit->functions) join_rivals(unit, function, nodes);
}

static uint32_t rounds_for(uint32_t members) {
  uint32_t rounds = 0;
  while (rounds < MOST_ROUNDS && 1u << rounds < members) rounds++;
  return rounds;
}

static void plan_rounds(const struct unit *unit, const struct values *values, bool linked, struct node *nodes,
                        struct barrier *barriers) {
  size_t count = unit->statements.count;
  find_groups(unit, values, nodes, linked, role_of_barrier);
  for (size_t at = 0; at < count; at++) {
    struct node *root = &nodes[root_of(nodes, at)];
    root->mixed |= nodes[at].role == ROLE_COUNTS; // extra rounds would upset its count
    if (nodes[at].role != ROLE_WAITS || !is_aligned(&unit->statements.items[at])) continue;
    barriers[at] = (struct barrier){.code = root->members++, .is_judged = true};
  }
  for (size_t at = 0; at < count; at++) {
    size_t root = root_of(nodes, at);
    bool is_open = linked && root == COMMON_GROUP;
    if (nodes[at].role != ROLE_WAITS || nodes[root].mixed || (nodes[root].members < 2 && !is_open)) continue;
    barriers[at].group = (uint32_t)root + 1;
    barriers[at].rounds = is_open ? COMMON_ROUNDS : rounds_for(nodes[root].members);
  }
}

static bool is_member(const struct node *node) {
  return node->role == ROLE_WAITS || node->role == ROLE_COUNTS;
}

static void plan_watches(const struct unit *unit, const struct values *values, bool linked,
                         struct node *nodes, struct barrier *barriers) {
  find_groups(unit, values, nodes, linked, role_in_warp);
  for (size_t at = 0; at < unit->statements.count; at++) {
    if (!is_member(&nodes[at])) continue;
    struct node *root = &nodes[root_of(nodes, at)];
    const struct ptx_operand *mask = barriers_mask_of(unit, &unit->statements.items[at]);
    if (mask) mask = values_source(values, unit, mask);
    int64_t waits_for = !mask ? 0 : mask->reference_count ? -(int64_t)at : (uint32_t)mask->number;
    root->mixed |= root->members++ && root->waits_for != waits_for;
    root->waits_for = waits_for;
  }
  for (size_t at = 0; at < unit->statements.count; at++) {
    size_t root = root_of(nodes, at);
    barriers[at].is_watched =
        is_member(&nodes[at]) && (nodes[root].mixed || (linked && root == COMMON_GROUP));
  }
}

struct barrier *barriers_plan(const struct unit *unit, const struct values *values, bool linked) {
  struct node *nodes = memory_zeroed(unit->statements.count * sizeof *nodes);
  struct barrier *barriers = memory_zeroed(unit->statements.count * sizeof *barriers);
  plan_rounds(unit, values, linked, nodes, barriers);
  if (unit->architecture >= FIRST_WITH_INDEPENDENT_LANES) plan_watches(unit, values, linked, nodes, barriers);
  free(nodes);
  return barriers;
}
