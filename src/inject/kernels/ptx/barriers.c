#include "inject/kernels/ptx/barriers.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/calls.h"

#include <stdlib.h>
#include <sys/param.h>

// Barriers in functions, and their rivals, are one group in all units, so that its rounds agree everywhere.
// Its leader is the unit's first statement, which is .version.
enum { COMMON_GROUP = 0, COMMON_ROUNDS = 4, MOST_ROUNDS = 6 };

enum role {
  ROLE_NONE,
  ROLE_ALL_WAIT,  // every thread that comes here stops
  ROLE_SOME_WAIT, // it has a count or a mask, so that other threads may go on past it
  ROLE_CALL,      // it calls a function that may have a barrier
};

typedef enum role role_finder(const struct analysis *analysis, const struct statement *statement);

// There is a node for each statement, and they refer to each other by index. The groups are disjoint sets,
// each of which has its lowest node for a leader.
struct node {
  enum role role;
  bool leads_to_barrier;
  size_t parent;
  size_t target;        // of a branch: its label, or the function's last where it is indirect
  size_t same_name;     // of a label: the previous one of its name
  size_t earlier_label; // of a label: the previous one of any name
  // The rest describe a group, in its leader.
  uint32_t members;
  bool is_mixed;     // its members do not all wait for the same threads
  int64_t waits_for; // the lanes that its latest member waits for
};

// Only barrier 0 is checked, where it is for the whole thread block.
static enum role role_in_block(const struct analysis *analysis, const struct statement *statement) {
  if (!statement_is(statement, "bar barrier") || slice_has(statement->word, "warp cluster")) return ROLE_NONE;
  // The forms are `bar.sync number[, threads]` and `bar.red result, number[, threads], predicate`.
  bool reduces = slice_has(statement->word, "red");
  const struct ptx_operand *number = unit_operand(analysis->unit, statement, reduces ? 1 : 0);
  number = values_source(analysis, number);
  if (!operand_is_number(number)) return ROLE_SOME_WAIT;
  if (number->number != 0) return ROLE_NONE;
  uint32_t operands_without_count = reduces ? 3 : 1;
  if (statement->operand_count != operands_without_count) return ROLE_SOME_WAIT;
  return ROLE_ALL_WAIT;
}

const struct ptx_operand *barriers_mask_of(const struct unit *unit, const struct statement *statement) {
  bool is_of_warp = statement_is(statement, "shfl vote match redux") ||
                    (statement_is(statement, "bar") && slice_has(statement->word, "warp"));
  if (!is_of_warp || !slice_has(statement->word, "sync")) return NULL;
  const struct ptx_operand *mask = unit_operand(unit, statement, statement->operand_count - 1);
  return mask->is_simple ? mask : NULL;
}

bool barriers_mask_is_full(const struct analysis *analysis, const struct ptx_operand *mask) {
  const struct ptx_operand *source = values_source(analysis, mask);
  return !source->reference_count && (uint32_t)source->number == UINT32_MAX;
}

// A barrier of the whole thread block holds up a warp's lanes too,
// so it can be a rival of the warp's own instructions.
static enum role role_in_warp(const struct analysis *analysis, const struct statement *statement) {
  const struct ptx_operand *mask = barriers_mask_of(analysis->unit, statement);
  if (mask) return barriers_mask_is_full(analysis, mask) ? ROLE_ALL_WAIT : ROLE_SOME_WAIT;
  if (role_in_block(analysis, statement) == ROLE_ALL_WAIT) return ROLE_ALL_WAIT;
  return ROLE_NONE;
}

// It shortens the path to the leader as it goes.
static size_t leader_of(struct node *nodes, size_t at) {
  while (nodes[at].parent != at) {
    size_t grandparent = nodes[nodes[at].parent].parent;
    nodes[at].parent = grandparent;
    at = grandparent;
  }
  return at;
}

static void unite(struct node *nodes, size_t a, size_t b) {
  size_t leader_of_a = leader_of(nodes, a);
  size_t leader_of_b = leader_of(nodes, b);
  nodes[MAX(leader_of_a, leader_of_b)].parent = MIN(leader_of_a, leader_of_b);
}

// Inner scopes may repeat a label, and then a branch is taken to go to any of that name.
static void find_targets(const struct unit *unit, const struct function *function, struct node *nodes) {
  struct table labels = {0};
  size_t last_label = 0;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = unit_statement(unit, at);
    if (statement->kind != STATEMENT_LABEL) continue;
    void **slot = table_slot(&labels, statement->word.text, statement->word.length);
    nodes[at].same_name = (size_t)*slot;
    nodes[at].earlier_label = last_label;
    *slot = (void *)at;
    last_label = at;
  }
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = unit_statement(unit, at);
    struct slice label = unit_operand(unit, statement, 0)->text;
    if (statement_is(statement, "bra"))
      nodes[at].target = (size_t)table_get(&labels, label.text, label.length);
    if (statement_is(statement, "brx")) nodes[at].target = last_label;
  }
  table_free(&labels, NULL);
}

// Joins a statement to one that can follow it, if that leads to a barrier. Returns whether this is the first
// way from the statement to a barrier, as does the next function.
static bool join_successor(struct node *nodes, size_t at, size_t successor) {
  if (!nodes[successor].leads_to_barrier) return false;
  unite(nodes, at, successor);
  bool is_new = !nodes[at].leads_to_barrier;
  nodes[at].leads_to_barrier = true;
  return is_new;
}

static bool join_successors(const struct unit *unit, struct node *nodes, size_t at) {
  const struct statement *statement = unit_statement(unit, at);
  bool is_new = false;
  bool stops = nodes[at].role == ROLE_ALL_WAIT || statement_is(statement, "bra brx ret exit trap");
  if (!stops || statement->guard) is_new |= join_successor(nodes, at, at + 1);
  size_t label = nodes[at].target;
  while (label) {
    is_new |= join_successor(nodes, at, label);
    label = statement_is(statement, "brx") ? nodes[label].earlier_label : nodes[label].same_name;
  }
  return is_new;
}

// Joins each statement to the barriers that can come next, and so those to each other.
static void join_rivals(const struct unit *unit, const struct function *function, struct node *nodes) {
  find_targets(unit, function, nodes);
  size_t closing_brace = function->end - 1;
  bool changed = true;
  while (changed) {
    changed = false;
    for (size_t next = closing_brace; next > function->header; next--)
      changed |= join_successors(unit, nodes, next - 1);
  }
}

static bool functions_have_barriers(const struct unit *unit, const struct node *nodes) {
  LIST_EACH (function, unit->functions) {
    if (function->is_kernel) continue;
    for (size_t at = function->header; at < function->end; at++)
      if (nodes[at].role != ROLE_NONE) return true;
  }
  return false;
}

// Fills in `nodes` afresh, for the kind of barrier that `role_of` recognises.
static void find_groups(const struct analysis *analysis, struct node *nodes, role_finder *role_of) {
  const struct unit *unit = analysis->unit;
  for (size_t at = 0; at < unit->statements.count; at++)
    nodes[at] = (struct node){.role = role_of(analysis, unit_statement(unit, at)), .parent = at};

  bool calls_may_wait = analysis->is_linked || functions_have_barriers(unit, nodes);
  LIST_EACH (function, unit->functions) {
    for (size_t at = function->header; at < function->end; at++) {
      if (calls_may_wait && calls_may_run_user_code(unit, unit_statement(unit, at)))
        nodes[at].role = ROLE_CALL;
      if (nodes[at].role == ROLE_NONE) continue;
      nodes[at].leads_to_barrier = true;
      if (nodes[at].role == ROLE_CALL || !function->is_kernel) unite(nodes, COMMON_GROUP, at);
    }
  }
  LIST_EACH (function, unit->functions) join_rivals(unit, function, nodes);
  ASSERT(leader_of(nodes, COMMON_GROUP) == COMMON_GROUP);
}

// Whether the group with this leader may have more members in other units.
static bool is_open(const struct analysis *analysis, size_t leader) {
  return analysis->is_linked && leader == COMMON_GROUP;
}

static uint32_t rounds_for(uint32_t members) {
  uint32_t rounds = 0;
  while (rounds < MOST_ROUNDS && 1u << rounds < members) rounds++;
  return rounds;
}

static bool is_aligned(const struct statement *statement) {
  return statement_is(statement, "bar") || slice_has(statement->word, "aligned");
}

// Gives each aligned barrier the next code of its group, and then gives each group enough rounds to tell
// its codes apart.
static void plan_rounds(struct analysis *analysis, struct node *nodes) {
  const struct unit *unit = analysis->unit;
  find_groups(analysis, nodes, role_in_block);
  for (size_t at = 0; at < unit->statements.count; at++) {
    struct node *group = &nodes[leader_of(nodes, at)];
    if (nodes[at].role == ROLE_SOME_WAIT) group->is_mixed = true; // extra rounds would upset its count
    if (nodes[at].role != ROLE_ALL_WAIT || !is_aligned(unit_statement(unit, at))) continue;
    analysis->barriers[at] = (struct barrier){.code = group->members, .is_aligned = true};
    group->members++;
  }
  for (size_t at = 0; at < unit->statements.count; at++) {
    size_t leader = leader_of(nodes, at);
    bool has_rivals = nodes[leader].members >= 2 || is_open(analysis, leader);
    if (nodes[at].role != ROLE_ALL_WAIT || nodes[leader].is_mixed || !has_rivals) continue;
    analysis->barriers[at].group = (uint32_t)leader + 1;
    analysis->barriers[at].rounds =
        is_open(analysis, leader) ? COMMON_ROUNDS : rounds_for(nodes[leader].members);
  }
}

static bool waits(const struct node *node) {
  return node->role == ROLE_ALL_WAIT || node->role == ROLE_SOME_WAIT;
}

// A number that two statements share only if they surely wait for the same lanes.
static int64_t lanes_waited_for(const struct analysis *analysis, size_t at) {
  const struct ptx_operand *mask = barriers_mask_of(analysis->unit, unit_statement(analysis->unit, at));
  if (!mask) return 0; // it is a barrier of the thread block
  mask = values_source(analysis, mask);
  if (mask->reference_count) return -(int64_t)at; // a register may hold any mask
  return (uint32_t)mask->number;
}

// All the members of a group are watched if any two could wait for different lanes.
static void plan_watches(struct analysis *analysis, struct node *nodes) {
  size_t count = analysis->unit->statements.count;
  find_groups(analysis, nodes, role_in_warp);
  for (size_t at = 0; at < count; at++) {
    if (!waits(&nodes[at])) continue;
    struct node *group = &nodes[leader_of(nodes, at)];
    int64_t waits_for = lanes_waited_for(analysis, at);
    if (group->members && group->waits_for != waits_for) group->is_mixed = true;
    group->members++;
    group->waits_for = waits_for;
  }
  for (size_t at = 0; at < count; at++) {
    if (!waits(&nodes[at])) continue;
    size_t leader = leader_of(nodes, at);
    analysis->barriers[at].is_watched = nodes[leader].is_mixed || is_open(analysis, leader);
  }
}

void barriers_plan(struct analysis *analysis) {
  size_t count = analysis->unit->statements.count;
  analysis->barriers = memory_zeroed(count * sizeof *analysis->barriers);
  struct node *nodes = memory_zeroed(count * sizeof *nodes);
  plan_rounds(analysis, nodes);
  if (analysis->unit->architecture >= FIRST_WITH_INDEPENDENT_LANES) plan_watches(analysis, nodes);
  free(nodes);
}
