// Writes what every kind of check needs: an access's address, and the test of that against a variable.
#pragma once

#include "inject/kernels/ptx/writer.h"

// How many accesses of a batch may have a remedy or need the shadow, as each of those takes registers.
enum { MOST_HELD = 16, MOST_CHECKS = 96 };

struct check {
  struct access access;
  unsigned number;        // of its registers, if it holds any
  struct root_pair roots; // of an access that needs the shadow
};

// Accesses whose addresses are all at hand.
struct batch {
  const struct check *checks;
  size_t count;
};

static inline bool access_holds_registers(const struct access *access) {
  return access->remedy || access->method == BY_SHADOW;
}

// Accesses at fixed distances from one address, as an unrolled loop makes, are tested as one.
struct span {
  int64_t first, bytes; // there are no bytes if an earlier check's span takes this one in
};
struct span addresses_widen(struct span span, int64_t offset, int64_t bytes);
bool addresses_can_share_test(const struct access *a, const struct access *b);
struct span addresses_span(struct batch batch, const struct check *check, bool with_holders);

// Sets #x to the access's base plus `offset`, and #low to the low half of that.
void addresses_put(struct writer *writer, const struct access *access, int64_t offset);
// Then sets #i to those bits of it that must be 0.
void addresses_put_misalignment(struct writer *writer, const struct access *access, int64_t offset);
// Sets #y to the start of the access's region, or to -1 if it has none, and #i to the size of that or of the
// block's shared memory.
void addresses_put_bounds(struct writer *writer, const struct access *access);
// Adds to a predicate whether `bytes` at #x leave those bounds. In shared memory, it sets #j to their offset.
void addresses_put_bounds_test(struct writer *writer, const struct access *access, int64_t bytes,
                               const char *predicate);
