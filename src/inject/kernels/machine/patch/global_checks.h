// The checks of plain accesses to global and generic memory, and of an asynchronous copy's source.
#pragma once

#include "inject/kernels/machine/patch/checks.h"
#include "inject/kernels/shadow/protocol.h"

// Before `describe` is called, `how` must have HOW_USES and HOW_PARTLY where they apply.
extern const struct access_checker global_checker;

// Quick tests need this earlier in the same trampoline.
void emit_summary_address(const struct check_target *target);

// Goes on, with the flag set in them, if any of the allowed threads is about to load usable bytes of which
// none is written.
void emit_branch_unless_any_unwritten(const struct check_target *target, const struct checked_access *load,
                                      const struct scratch *scratch, unsigned allowed, struct label none);

// Whether the access only writes, so that it is right on memory that nothing has written.
static inline bool is_plain_write(const struct checked_access *access) {
  return (access->how & (HOW_WRITES | HOW_USES)) == HOW_WRITES;
}
