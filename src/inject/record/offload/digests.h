// Hashes of a few evenly spread pieces of a range of memory. Taking one costs a system call, however large
// the range is. For any thread; it keeps errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DIGEST_PIECES = 16 };

struct digest {
  uint32_t piece_count; // fewer than DIGEST_PIECES for a short range
  uint32_t hashes[DIGEST_PIECES];
};

// False if some of the memory cannot be read.
bool digests_take(struct digest *digest, uint64_t start, uint64_t bytes);

// A bit for each piece that differs between two digests of one range.
uint32_t digests_compare(const struct digest *left, const struct digest *right);
