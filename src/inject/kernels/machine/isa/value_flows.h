// What each instruction is sure to do with an unwritten value in one of its sources. These are the rules of
// ptx/flows.h, for what the assembler makes of those instructions. A source without a flow may be dropped.
#pragma once

#include "inject/kernels/machine/isa/value_facts.h"

enum value_flow_kind {
  // It goes on into the instruction's results.
  VALUE_COPIED,
  VALUE_MASKED, // or shifted by whole bytes, so that it may be put together with other bits
  VALUE_ADDED,  // as an integer, which is also how the assembler puts bits together
  VALUE_COMPUTED,
  // It leaves the registers.
  VALUE_STORED,  // in global memory
  VALUE_DECIDES, // the address of a store, or an atomic update
};

struct value_flow {
  struct operand source;
  enum value_flow_kind kind;
  struct predicate condition; // it flows only if this holds
};

struct value_flows {
  struct value_flow items[MAX_OPERANDS];
  unsigned count;
};

// The guard is not among the sources.
void value_flows_of(const struct code *code, const struct instruction *instruction, struct value_facts facts,
                    struct value_flows *flows);
