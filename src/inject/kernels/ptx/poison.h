// Finds loads of shared memory that nothing has written.
//
// A kernel first fills its shared variables with a word that programs hardly ever hold. Each thread remembers
// the first line at which it loaded that word, and reports it as it ends. If instead it stores the word
// without having loaded it, it reports that, and the host then believes none of the kernel's loads.
#pragma once

#include "inject/kernels/ptx/addresses.h"

// For a unit. `linked` says that its functions may be called from others.
void poison_begin(struct writer *writer, bool linked);
void poison_end(struct writer *writer);

void poison_begin_function(struct writer *writer);
// Before the function's first instruction or label, where the variables declared so far are in sight.
void poison_write_fill(struct writer *writer, const struct statement *first);
// Before a statement at which a thread leaves.
void poison_write_at_exit(struct writer *writer, const struct statement *statement);

// Round an instruction that makes this access.
void poison_write_before(struct writer *writer, const struct access *access);
void poison_write_after(struct writer *writer, const struct access *access);
void poison_end_stretch(struct writer *writer);
