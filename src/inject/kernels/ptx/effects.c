// Each function is walked backwards until nothing changes, as for liveness. Callees come first, to learn what
// they do with their arguments. Then callers come first, to learn what they do with the values returned.
#include "inject/kernels/ptx/effects.h"

#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/calls.h"

#include <stdlib.h>
#include <string.h>

// The least that is sure to become of a register's present value. Each has the bits of the weaker ones, so
// `|` gives the stronger of two and `&` the weaker.
enum effect {
  EFFECT_NONE = 0,      // it may be dropped
  EFFECT_KEPT = 0x1,    // it is stored as it is, in global or shared memory
  EFFECT_STORED = 0x3,  // and that is in global memory
  EFFECT_SPREADS = 0x5, // it goes into a computed value that is kept
  EFFECT_MATTERS = 0xF, // it goes into one that is stored, or decides something
};

// A function that would need more than this for its labels is not examined, and nothing is sure in it.
enum { MOST_BYTES_FOR_LABELS = 64 << 20 };
enum { MOST_CALL_DEPTH = 64 };

// What the callers that have been walked do with a function's result.
struct returned {
  size_t other_mentions; // of the function: calls that have not been walked, and uses of its address
  bool is_called;
  bool may_be_dropped;
};

struct walk {
  struct analysis *analysis;
  const struct unit *unit;
  const struct function *function;
  enum effect of_return;
  struct returned *returned; // by function; NULL except in the last walk, which keeps what it finds
  struct name_range names;
  uint8_t *effects;    // of those names, at the statement that the walk has come to
  struct table labels; // the same at each label; one of a repeated name stands for all
  flow_list flows;
  bool changed;
};

static bool includes(enum effect effect, enum effect weaker) { return (effect & weaker) == weaker; }

static enum effect effect_of(const struct walk *walk, uint32_t name) {
  if (!name_range_has(walk->names, name)) return EFFECT_NONE;
  return walk->effects[name - walk->names.first];
}

static void set_effect(struct walk *walk, uint32_t name, enum effect effect) {
  if (name_range_has(walk->names, name)) walk->effects[name - walk->names.first] = effect;
}

// Keeps, of each effect, only what also holds in `others`. Returns whether any has changed.
static bool weaken(uint8_t *effects, const uint8_t *others, size_t count) {
  uint8_t lost = 0;
  for (size_t i = 0; i < count; i++) {
    lost |= effects[i] & ~others[i];
    effects[i] &= others[i];
  }
  return lost;
}

static enum effect effect_of_computing(enum effect of_result) {
  if (includes(of_result, EFFECT_STORED)) return EFFECT_MATTERS;
  return of_result == EFFECT_NONE ? EFFECT_NONE : EFFECT_SPREADS;
}

// What an instruction is sure to do with an operand, given what is sure to become of its result.
static enum effect effect_of_flow(struct flow flow, enum effect of_result) {
  if (flow.condition != FLOW_ALWAYS) return EFFECT_NONE;
  switch (flow.kind) {
  case FLOW_COPIED:
  case FLOW_IN_PART: return of_result;
  case FLOW_COMPUTED: return effect_of_computing(of_result);
  case FLOW_DECIDES: return EFFECT_MATTERS;
  case FLOW_TO_GLOBAL: return EFFECT_STORED;
  case FLOW_TO_SHARED: return EFFECT_KEPT;
  default: return EFFECT_NONE;
  }
}

// Nothing is sure beyond a return, or a branch whose target is unknown.
static void step_over_branch(struct walk *walk, const struct statement *branch) {
  const uint8_t *at_target = NULL;
  if (statement_is(branch, "bra")) {
    struct slice label = unit_operand(walk->unit, branch, 0)->text;
    at_target = table_get(&walk->labels, label.text, label.length);
  }
  if (!at_target)
    memset(walk->effects, EFFECT_NONE, walk->names.count);
  else if (branch->guard)
    weaken(walk->effects, at_target, walk->names.count);
  else
    memcpy(walk->effects, at_target, walk->names.count);
  set_effect(walk, branch->guard, EFFECT_MATTERS);
}

// The registers' earlier values end here. Gives the strongest effect of their new ones.
static enum effect step_over_targets(struct walk *walk, const struct statement *statement) {
  struct references targets = flows_targets(walk->unit, statement);
  enum effect strongest = EFFECT_NONE;
  for (size_t i = 0; i < targets.count; i++) {
    enum effect effect = effect_of(walk, targets.items[i]);
    strongest |= effect;
    if (walk->returned && statement_is(statement, "ld ldu atom"))
      walk->analysis->effects.of_loads[targets.items[i]] &= effect;
    set_effect(walk, targets.items[i], EFFECT_NONE);
  }
  return strongest;
}

static void step_over_instruction(struct walk *walk, const struct statement *statement) {
  const struct unit *unit = walk->unit;
  enum effect of_result = step_over_targets(walk, statement);
  const struct function *callee = calls_definition(unit, statement);
  if (callee && walk->returned && !includes(of_result, EFFECT_STORED))
    walk->returned[callee - unit->functions.items].may_be_dropped = true;
  if (statement->guard) return; // it may not run, so it is sure to do nothing with its operands

  bool returns = flows_sets_return_value(unit, walk->function, statement);
  flows_of(walk->analysis, walk->function, statement, &walk->flows);
  LIST_EACH (flow, walk->flows) {
    enum effect effect = returns ? walk->of_return : effect_of_flow(*flow, of_result);
    set_effect(walk, flow->name, effect_of(walk, flow->name) | effect);
  }
}

// Turns the effects that hold after a statement into those that hold before it.
static void step_over(struct walk *walk, const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL) {
    uint8_t *at_label = table_get(&walk->labels, statement->word.text, statement->word.length);
    if (at_label) walk->changed |= weaken(at_label, walk->effects, walk->names.count);
  } else if (statement_is(statement, "bra brx ret exit")) {
    step_over_branch(walk, statement);
  } else if (statement->kind == STATEMENT_INSTRUCTION) {
    step_over_instruction(walk, statement);
  }
}

// Each label that is branched to starts with the strongest effects. False if they take too much memory.
static bool add_labels(struct walk *walk) {
  size_t bytes = 0;
  STATEMENT_EACH (statement, walk->unit, walk->function) {
    if (!statement_is(statement, "bra")) continue;
    struct slice label = unit_operand(walk->unit, statement, 0)->text;
    void **slot = table_slot(&walk->labels, label.text, label.length);
    if (*slot) continue;
    *slot = memory_zeroed(walk->names.count + 1);
    memset(*slot, EFFECT_MATTERS, walk->names.count);
    bytes += walk->names.count;
    if (bytes > MOST_BYTES_FOR_LABELS) return false;
  }
  return true;
}

// Once the walk has seen all of a function's calls, they no longer count against their callees.
static void count_calls(const struct walk *walk) {
  STATEMENT_EACH (statement, walk->unit, walk->function) {
    const struct function *callee = calls_definition(walk->unit, statement);
    if (!callee) continue;
    struct returned *returned = &walk->returned[callee - walk->unit->functions.items];
    returned->is_called = true;
    returned->other_mentions--;
  }
}

// Gives the effects at the function's start, which begin with those of its parameters. Released with free().
static uint8_t *walk_function(struct analysis *analysis, const struct function *function,
                              enum effect of_return, struct returned *returned) {
  struct walk walk = {.analysis = analysis,
                      .unit = analysis->unit,
                      .function = function,
                      .of_return = of_return,
                      .returned = returned,
                      .names = flows_names_of(analysis->unit, function)};
  walk.effects = memory_zeroed(walk.names.count + 1);
  if (add_labels(&walk)) {
    if (returned) memset(analysis->effects.of_loads + walk.names.first, EFFECT_MATTERS, walk.names.count);
    do {
      walk.changed = false;
      memset(walk.effects, EFFECT_NONE, walk.names.count);
      for (size_t at = function->end - 1; at > function->header; at--)
        step_over(&walk, unit_statement(walk.unit, at));
    } while (walk.changed);
    if (returned) count_calls(&walk);
  }
  table_free(&walk.labels, free);
  free(walk.flows.items);
  return walk.effects;
}

// `alone` is the parameter's effect if the function's result is dropped, and `with_result` if that is stored.
static enum flow_kind flow_for(enum effect alone, enum effect with_result, bool is_used) {
  if (alone == EFFECT_MATTERS) return FLOW_DECIDES;
  if (includes(alone, EFFECT_STORED)) return FLOW_TO_GLOBAL;
  if (with_result == EFFECT_MATTERS) return FLOW_COMPUTED;
  if (includes(with_result, EFFECT_STORED)) return FLOW_IN_PART;
  return is_used ? FLOW_LOST : FLOW_LOST_IF_COMPUTED;
}

static void find_parameter_flows(struct analysis *analysis, const struct function *function) {
  uint8_t *alone = walk_function(analysis, function, EFFECT_NONE, NULL);
  uint8_t *with_result = walk_function(analysis, function, EFFECT_STORED, NULL);
  for (uint32_t i = 0; i < function->parameter_count; i++) {
    uint32_t parameter = function->first_parameter + i;
    bool is_used = analysis->values.is_used[parameter];
    analysis->effects.parameter_flows[parameter] = flow_for(alone[i], with_result[i], is_used);
  }
  free(alone);
  free(with_result);
}

// The indices of functions, with each after those that it calls, as far as recursion allows.
struct call_order {
  LIST(size_t) functions;
  bool *is_met;
};

static void add_in_order(const struct unit *unit, struct call_order *order, size_t index, int depth) {
  if (order->is_met[index] || depth == MOST_CALL_DEPTH) return;
  order->is_met[index] = true;
  STATEMENT_EACH (statement, unit, &unit->functions.items[index]) {
    const struct function *callee = calls_definition(unit, statement);
    if (callee) add_in_order(unit, order, (size_t)(callee - unit->functions.items), depth + 1);
  }
  *LIST_ADD(order->functions) = index;
}

static void find_mattering(struct analysis *analysis, const struct call_order *order) {
  const struct unit *unit = analysis->unit;
  struct returned *returned = memory_zeroed((unit->functions.count + 1) * sizeof *returned);
  LIST_EACH (reference, unit->references) {
    uint32_t function = unit_name(unit, *reference)->function;
    if (function) returned[function - 1].other_mentions++;
  }
  for (size_t left = order->functions.count; left > 0; left--) {
    size_t index = order->functions.items[left - 1];
    struct returned own = returned[index];
    bool is_result = own.is_called && !own.other_mentions && !own.may_be_dropped;
    analysis->effects.returns_result[index] = is_result;
    free(walk_function(analysis, &unit->functions.items[index], is_result ? EFFECT_STORED : EFFECT_NONE,
                       returned));
  }
  free(returned);
}

void effects_find(struct analysis *analysis) {
  const struct unit *unit = analysis->unit;
  analysis->effects = (struct effects){.of_loads = memory_zeroed(unit->names.count + 1),
                                       .parameter_flows = memory_zeroed(unit->names.count),
                                       .returns_result = memory_zeroed(unit->functions.count + 1)};
  memset(analysis->effects.parameter_flows, FLOW_LOST, unit->names.count);
  if (analysis->is_offload) return; // its loads are judged by uses.h alone

  struct call_order order = {.is_met = memory_zeroed(unit->functions.count + 1)};
  for (size_t index = 0; index < unit->functions.count; index++) add_in_order(unit, &order, index, 0);
  LIST_EACH (index, order.functions)
    if (!unit->functions.items[*index].is_kernel)
      find_parameter_flows(analysis, &unit->functions.items[*index]);
  find_mattering(analysis, &order);
  free(order.functions.items);
  free(order.is_met);
}

void effects_free(struct effects *effects) {
  free(effects->of_loads);
  free(effects->parameter_flows);
  free(effects->returns_result);
}

bool effects_is_sure_to_matter(const struct analysis *analysis, uint32_t loaded) {
  return analysis->effects.of_loads[loaded] == EFFECT_MATTERS;
}

bool effects_is_sure_to_spread(const struct analysis *analysis, uint32_t loaded) {
  return includes(analysis->effects.of_loads[loaded], EFFECT_SPREADS);
}

enum flow_kind effects_flow_of_parameter(const struct analysis *analysis, uint32_t parameter) {
  return analysis->effects.parameter_flows[parameter];
}

enum flow_kind effects_flow_of_return(const struct analysis *analysis, const struct function *function) {
  bool is_result = analysis->effects.returns_result[function - analysis->unit->functions.items];
  return is_result ? FLOW_TO_GLOBAL : FLOW_LOST_IF_COMPUTED;
}
