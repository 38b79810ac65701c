// What is known of the values in an instruction's sources, from the instructions before it. For load_uses.c.
#pragma once

#include "inject/kernels/machine/isa/code.h"

// Predicates that hold together: a bit for each of P0 to P6 and UP0 to UP6, and above those one for each
// negation. 0 always holds.
typedef uint32_t conditions;
enum { NEGATIONS_AT = 2 * PT, PREDICATE_BITS = (1 << NEGATIONS_AT) - 1 };

static inline conditions conditions_negated(conditions each) {
  return each >> NEGATIONS_AT | (each & PREDICATE_BITS) << NEGATIONS_AT;
}

// For any but !PT.
static inline conditions condition_of(struct predicate predicate) {
  if (predicate.number == PT) return 0;
  return 1U << (predicate.number + (predicate.is_uniform ? PT : 0) +
                (predicate.is_negated ? NEGATIONS_AT : 0));
}

// Those that the instruction may change.
conditions conditions_written_by(const struct instruction *instruction);

struct value_facts {
  // A factor may be a zero that was chosen, converted from an integer or given as an argument. Programs use
  // those to get rid of a value.
  bool a_may_be_mask, b_may_be_mask;
  bool b_is_fixed;           // it is a register that holds a fixed number other than zero
  bool address_is_global;    // that of a generic store cannot lead to shared or local memory
  bool sources_share_origin; // all were computed from the same loads
  conditions known;          // from the branches on the only way here
  uint32_t copied_load;      // as in load_uses.h
};

// One item for each instruction, which the caller frees.
struct value_facts *value_facts_find(const struct code *code, bool is_kernel);
