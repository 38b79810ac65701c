// What the integer instructions compute, as far as ranges go. It is private to this folder.
#pragma once

#include "inject/kernels/machine/ranges/knowledge.h"

// What the instruction writes to a general or uniform register. Any that has no rule here may write anything.
struct known_value result_of(const struct knowledge *knowledge, const struct instruction *instruction,
                             uint32_t most_threads);

// What the instruction's predicate says of threadIdx.x. Only an unguarded comparison with a constant says
// any.
struct known_predicate comparison_of(const struct knowledge *knowledge,
                                     const struct instruction *instruction);
