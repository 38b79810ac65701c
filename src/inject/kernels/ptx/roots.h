// Traces each address back to its root: the register into which a pointer was loaded, from the kernel's
// arguments or from memory. As in values.h, the order of instructions is ignored.
//
// A root leads to a window (protocol.h), against which an access can be tested without the shadow. A wrong
// root costs only time, since it is the address itself that is tested. blame.h is stricter.
#pragma once

#include "inject/kernels/ptx/unit.h"

struct analysis;

// A pointer that is chosen between two has a second root, which is the higher name. One that is chosen among
// more has none, and neither has the address of a variable.
struct root_pair {
  uint32_t first;
  uint32_t second;
};

// What is known of where a register's value comes from.
struct provenance {
  struct root_pair roots;
  uint8_t score; // how much it looks like a pointer
};

void roots_find(struct analysis *analysis);

struct root_pair roots_of(const struct analysis *analysis, uint32_t name);
// An operand that is not a single name has no roots.
struct root_pair roots_of_operand(const struct analysis *analysis, const struct statement *statement,
                                  size_t index);
bool roots_operand_may_be_pointer(const struct analysis *analysis, const struct statement *statement,
                                  size_t index);
// The index of the operand that an instruction's result is a copy of or an offset from; 0 if there is none.
size_t roots_base_operand(const struct analysis *analysis, const struct statement *statement);
// Whether the instruction clears or sets some bits of a value, as for the alignment or the tag of a pointer.
bool roots_is_masking(const struct unit *unit, const struct statement *statement);

// Where a root is among a kernel's arguments.
struct argument {
  bool is_known;
  uint32_t parameter;
  uint32_t offset;
};

struct argument roots_argument(const struct analysis *analysis, const struct function *function,
                               uint32_t root);
