// Writes the checks of a batch of accesses whose addresses are all at hand.
//
// The quick tests have no branch between them, so their loads overlap. If any fails, each access is put to
// the helpers in turn, which decide, report, and mark what is written.
#pragma once

#include "ptx/writer.h"

// How many accesses of a batch may have a remedy or need the shadow, as each of those takes registers.
enum { MOST_HELD = 8 };

struct check {
  struct access access;
  unsigned number; // of its registers, if it holds any
};

static inline bool access_holds_registers(const struct access *access) {
  return access->remedy || access->method == BY_SHADOW;
}

void access_checks_declare(struct writer *writer);
void access_checks_write(struct writer *writer, const struct check *checks, size_t count);
// Writes the instruction that makes these accesses, with their remedies.
void access_checks_write_instruction(struct writer *writer, const struct check *checks, size_t count);
