// Sets of bytes that are regular in up to three dimensions, and where two of them overlap.
#pragma once

#include "format/description.h"

// `count` things that each begin `pitch` bytes after the one before.
struct repetition {
  uint64_t count, pitch;
};

// Layers of rows of bytes. Rows have gaps between them, and the layers' pitch is the larger one. The pitch of
// a single row or layer is 0.
struct region {
  uint64_t start, end; // `end` is just past the last byte
  uint64_t row_bytes;
  struct repetition rows, layers;
};

// The bytes from `start` up to `end`.
struct byte_run {
  uint64_t start, end;
};

// False if the access has no bytes, or does not fit in the address space.
bool region_of_access(const struct access_description *access, struct region *region);

bool region_equals(const struct region *a, const struct region *b);

enum region_relation {
  REGIONS_ARE_APART,
  REGIONS_OVERLAP,
  REGIONS_ARE_TOO_INTRICATE, // no common byte was found in a reasonable time
};

// If they overlap, `common` is a run of bytes that both have.
enum region_relation region_compare(const struct region *a, const struct region *b, struct byte_run *common);
