// Writes the thorough checks of a batch.
//
// Its tests have no branch between them, so their loads of the shadow overlap. If any fails, each access is
// put to the helpers in turn, which decide, report, and mark what is written.
#pragma once

#include "inject/kernels/ptx/addresses.h"

void access_checks_declare(struct writer *writer);
// `has_failed` says that the quick checks have.
void access_checks_write(struct writer *writer, struct batch batch, bool has_failed);
// Writes the instruction that makes these accesses, with their remedies.
void access_checks_write_instruction(struct writer *writer, struct batch batch);
