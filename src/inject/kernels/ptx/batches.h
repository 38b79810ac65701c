// A batch is the accesses that are checked together, at a point where all their addresses are known.
#pragma once

#include "inject/kernels/ptx/accesses.h"

// A slot is a set of registers that keeps an access's address and shadow from its check to its instruction.
enum { MOST_SLOTS = 16, MOST_CHECKS = 96 };

struct check {
  const struct access *access;
  unsigned slot; // if the access needs one
};

// The checks are in the order of their statements.
struct batch {
  const struct check *checks;
  size_t count;
};

static inline bool batches_needs_slot(const struct access *access) {
  return access->containment != CONTAIN_NOTHING || access->method == BY_SHADOW;
}

// The checks of a batch that belong to one statement.
struct batch batches_part_for(struct batch batch, const struct statement *statement);

// A range of offsets from a base. Accesses at fixed distances from one address, as an unrolled loop makes,
// are tested as one span.
struct span {
  int64_t first;
  int64_t bytes;
};

// A span of no bytes takes in nothing yet.
struct span batches_widen(struct span span, int64_t offset, int64_t bytes);
bool batches_can_share_test(const struct access *a, const struct access *b);

// The thorough checks must fill each slot, so they cannot share the tests of accesses that have one.
enum sharing { SHARE_ALL, SHARE_UNLESS_SLOTTED };

// The span that is to be tested for a check. It has no bytes if the access needs no test, or if an earlier
// check's span takes it in.
struct span batches_span(struct batch batch, const struct check *check, enum sharing sharing);
