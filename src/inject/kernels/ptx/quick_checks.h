// Writes the first test of a batch, which needs no shadow: are all its accesses inside their variables, or
// inside the ready parts of their roots' windows? If so, the program's own code can run as it stands.
#pragma once

#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/ptx/writer.h"

// Whether the batch can be tested so.
bool quick_checks_apply(struct batch batch);
// Sets #bad if the batch needs the thorough checks of access_checks.h.
void quick_checks_write(struct writer *writer, struct batch batch);

// For an access that is in no batch: adds to a predicate whether `bytes` at #x fail the quick test, as they
// always do if there can be none. It leaves #x, #low and #k as they are.
void quick_checks_put_range_test(struct writer *writer, const struct access *access, int64_t bytes,
                                 const char *predicate);
