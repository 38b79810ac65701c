// Writes the thorough checks of a batch, which test the shadow.
//
// The tests have no branch between them, so their loads of the shadow overlap. If any fails, each access is
// put to the helpers in turn, which decide, report, and mark what is written.
#pragma once

#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/ptx/passes.h"

extern const struct pass access_checks_pass;

// The bits of the shadow in an access's slot that say that its bytes may be used.
uint32_t access_checks_usable_bits(const struct access *access);

// For a batch that can have no quick checks.
void access_checks_write(struct writer *writer, struct batch batch);
// For the way that a batch takes when its quick checks have failed.
void access_checks_write_detour(struct writer *writer, struct batch batch);
// After either, writes the instruction that makes these accesses, so that a faulty one does no harm.
void access_checks_write_contained(struct writer *writer, struct batch batch);

// Sets #y and #z to what a helper is to test the access against, and gives the HOW_ flags to pass with them.
// That is a variable's start and size, or else the root or 0, and NO_EXTENT.
uint32_t access_checks_put_target(struct writer *writer, const struct access *access);
