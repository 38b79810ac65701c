// What each instruction does with an unwritten value that it is given. Both the static analysis (effects.h)
// and the code that follows such values while a kernel runs (tags.h) are built on these rules.
//
// Correct programs load unwritten memory and throw it away: padding, rows past a matrix's edge, the idle
// lanes of a scan. So, as in Valgrind's memcheck, such a value counts only where it decides something or
// reaches a result. Where a rule is in doubt it lets the value go, which can hide a fault but cannot invent
// one.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

enum flow_kind {
  // It goes on into the instruction's results.
  FLOW_COPIED,
  FLOW_IN_PART, // it is masked or shifted, as compilers do to set a bit-field, so some bits may be written
  FLOW_COMPUTED,
  // It leaves the registers.
  FLOW_DECIDES,          // a branch, the address of a store, or an atomic update
  FLOW_TO_GLOBAL,        // there it is a result, unless it is only a copy
  FLOW_TO_SHARED,        // there it is no result yet
  FLOW_TO_ANY_SPACE,     // by a store whose address may be global, shared or local
  FLOW_LOST_IF_COMPUTED, // it goes where it cannot be followed, as into local memory
  FLOW_LOST,             // an instruction or function that cannot be followed computes with it
};

static inline bool flow_reaches_results(enum flow_kind kind) {
  return kind == FLOW_COPIED || kind == FLOW_IN_PART || kind == FLOW_COMPUTED;
}

enum flow_condition {
  FLOW_ALWAYS,
  FLOW_IF_TRUE, // of the predicate `other`, which selects between two values
  FLOW_IF_FALSE,
  FLOW_UNLESS_ZERO, // a written 0 in `other` decides a product or an AND by itself
  FLOW_UNLESS_ONES, // and so do written ones for an OR
  FLOW_IF_ALL,      // bits of several registers are merged, so only if all of those are unwritten
  FLOW_TO_OTHER_LANE,
};

struct flow {
  uint32_t name; // the register or parameter that holds the value
  enum flow_kind kind;
  enum flow_condition condition;
  uint32_t other; // a register
};
typedef LIST(struct flow) flow_list;

// Replaces the list's items with the flows of one statement of the function.
void flows_of(const struct analysis *analysis, const struct function *function,
              const struct statement *statement, flow_list *flows);

// The names that a statement sets. A parameter of one value is treated like a register, which `st.param`
// sets.
struct references flows_targets(const struct unit *unit, const struct statement *statement);

// A function's own names: its parameters, and all up to the highest that it mentions.
struct name_range {
  uint32_t first, count;
};
struct name_range flows_names_of(const struct unit *unit, const struct function *function);

static inline bool name_range_has(struct name_range range, uint32_t name) {
  return name >= range.first && name - range.first < range.count;
}

// Whether the statement stores the value that the function returns.
bool flows_sets_return_value(const struct unit *unit, const struct function *function,
                             const struct statement *statement);
