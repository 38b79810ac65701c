// Checks the accesses to shared memory without a branch, in functions that have very many of them.
//
// There, branches would keep the assembler from overlapping the accesses, and calls would make it slow. So a
// thread only remembers its latest fault, and reports that as it leaves the function.
#pragma once

#include "inject/kernels/ptx/addresses.h"

void deferred_begin_function(struct writer *writer);
void deferred_write_start(struct writer *writer);
// Before a statement at which a thread leaves.
void deferred_write_at_exit(struct writer *writer, const struct statement *statement);

bool deferred_takes(const struct writer *writer, const struct access *access);
// Writes the instruction of one of the batch's checks, after its test unless an earlier one covers it.
void deferred_write_instruction(struct writer *writer, struct batch batch, const struct check *check);
