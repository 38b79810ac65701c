// The checks of the accesses that the shadow alone cannot judge: shared and local memory, and bulk and tensor
// copies.
#pragma once

#include "inject/kernels/machine/patch/checks.h"

// For a side that is not a plain access to global or generic memory. NULL if there is no check for it.
const struct access_checker *routines_checker_for(const struct memory_access *access,
                                                  const struct memory_side *side);

extern const struct access_checker shared_checker, local_checker, copy_checker;

// For a generic access, whose flag holds where the shadow has doubts. Where the address is not global, this
// sets the flag by its own space instead. It needs both pairs.
void emit_other_spaces_test(const struct check_target *target, const struct checked_access *access,
                            const struct scratch *scratch);
