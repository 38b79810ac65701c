// Writes what every kind of check needs: an access's address, and the test of that against a variable.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Sets #x to the access's base plus `offset`, and #low to the low half of that.
void addresses_put(struct writer *writer, const struct access *access, int64_t offset);
// After that, sets #i to those bits of the address that must be 0.
void addresses_put_misalignment(struct writer *writer, const struct access *access, int64_t offset);
// Sets #y to the start of the access's region, and #i to its size. If it has no region, they are -1 and the
// size of the thread block's shared memory.
void addresses_put_bounds(struct writer *writer, const struct access *access);
// Adds to a predicate whether `bytes` at #x leave those bounds. In shared memory, it sets #j to their offset.
void addresses_put_bounds_test(struct writer *writer, const struct access *access, int64_t bytes,
                               const char *predicate);
