// Writes the check of an instruction by which a warp loads or stores a matrix (matrices.h).
//
// Each lane tests one row. All the lanes must make the instruction or none, so they vote. A faulty store is
// dropped whole. A faulty load is made all the same, unless it could trap: then it gives zeros.
// In a function with very many accesses to shared memory, those of matrices are left to deferred.h too.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Writes the instruction too.
void matrix_checks_write(struct writer *writer, const struct access *access);
