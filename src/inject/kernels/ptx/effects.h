// Tells which loaded values are sure to matter, by the rules of flows.h. A load of one of those can be
// reported at once if it finds unwritten memory. Any other value has to be followed while the kernel runs
// (tags.h).
#pragma once

#include "inject/kernels/ptx/flows.h"

struct effects {
  uint8_t *of_loads;        // by name; only effects.c looks inside
  uint8_t *parameter_flows; // by name, an enum flow_kind
  bool *returns_result;     // by function: every caller is sure to make a result of what it returns
};

// It needs the regions, roots and uses.
void effects_find(struct analysis *analysis);
void effects_free(struct effects *effects);

// Whether, on every way on from a load into this register, the value decides something or goes into a
// computed value that is stored in global memory.
bool effects_is_sure_to_matter(const struct analysis *analysis, uint32_t loaded);
// The same, but a store in shared memory counts too.
bool effects_is_sure_to_spread(const struct analysis *analysis, uint32_t loaded);

// What a function is sure to do with the argument for this parameter. Its return value is the call's result.
enum flow_kind effects_flow_of_parameter(const struct analysis *analysis, uint32_t parameter);
// What is sure to become of the value that the function returns.
enum flow_kind effects_flow_of_return(const struct analysis *analysis, const struct function *function);
