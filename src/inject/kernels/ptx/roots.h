// Traces each address back to its root: the register into which a pointer was loaded, from the kernel's
// arguments or from memory. As in values.h, order is ignored.
//
// A wrong root costs only time, since it is the address itself that is tested. But an access is blamed for
// leaving its root's block only if nothing on the way could rightly have led to another.
#pragma once

#include "inject/kernels/ptx/values.h"

struct roots {
  struct lead *leads; // by name
  int *loop_depths;   // by statement
};

// `linked` says that the unit's functions may be called from others.
struct roots roots_analyse(const struct unit *unit, const struct values *values, bool linked);
void roots_free(struct roots *roots);

// A pointer that is chosen between two has a second root. One with more has none.
struct root_pair {
  uint32_t first, second;
};
struct root_pair roots_of(const struct roots *roots, uint32_t name);
// Whether the register is its one root plus offsets, none of which can be a distance between two pointers.
bool roots_is_sure(const struct roots *roots, uint32_t name);

// Where a root is among a kernel's arguments.
struct argument {
  bool is_known;
  uint32_t parameter, offset;
};
struct argument roots_argument(const struct unit *unit, const struct values *values,
                               const struct function *function, uint32_t root);
