// Turns the records of format version 1 into those of today's. The readers of kept recordings and of spools
// both pass old records through here, so nothing else knows that there was another version.
#pragma once

#include "base/error.h"
#include "format/record.h"

// It starts zeroed.
struct migration {
  char *records;
  size_t bytes, capacity;
};

// Whether this gputally reads files of that version. If not, it says why, and for a later one sets errno to
// FORMAT_TOO_NEW.
bool migration_can_read(uint32_t version, const char *path, struct error *error);

// The records as today's version has them, which last until the next call. A record that version 1 could not
// have had becomes one that no version accepts, so that the damage is noticed at the same point.
struct record_span migration_apply(struct migration *migration, uint32_t version, struct record_span records);

void migration_free(struct migration *migration);
