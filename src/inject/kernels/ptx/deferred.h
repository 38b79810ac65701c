// Checks the accesses to shared memory without a branch, in functions that have very many of them.
//
// There, branches would keep the assembler from overlapping the accesses, and calls would make it slow. So a
// thread only remembers its latest fault, and reports that as it leaves the function.
#pragma once

#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/ptx/passes.h"

extern const struct pass deferred_pass;

// Whether the function that is being written has so many.
bool deferred_applies(const struct writer *writer);
// Whether the access is checked in this way.
bool deferred_takes(const struct writer *writer, const struct access *access);
// Writes the instruction of one of the batch's checks, after its test unless an earlier one covers it.
void deferred_write_instruction(struct writer *writer, struct batch batch, const struct check *check);
// Writes the test and the instruction of a matrix that is checked in this way.
void deferred_write_matrix(struct writer *writer, const struct access *access);
