// Compares and takes apart the words of PTX, such as the opcode "ld.global.v2.u32".
//
// Where a function takes `words`, that is a list parted by spaces.
#pragma once

#include "base/slice.h"

#include <stdbool.h>
#include <stdint.h>

static inline const char *slice_end(struct slice slice) { return slice.text + slice.length; }

static inline struct slice slice_between(const char *start, const char *end) {
  return (struct slice){start, (size_t)(end - start)};
}

// All but the first and the last character, which are quotes or brackets.
static inline struct slice slice_inside(struct slice slice) {
  return (struct slice){slice.text + 1, slice.length - 2};
}

bool slice_is(struct slice slice, const char *text);
bool slice_equals(struct slice a, struct slice b);
bool slice_starts_with(struct slice slice, const char *text);
bool slice_contains(struct slice slice, const char *text);
bool slice_is_among(struct slice slice, const char *words);

// The part before the first dot that is not at the start: "ld" of "ld.global.u32".
struct slice slice_stem(struct slice word);
// A qualifier is a part that follows a dot. This gives the first that is among `words`, or an empty slice.
struct slice slice_qualifier(struct slice word, const char *words);

static inline bool slice_has(struct slice word, const char *words) {
  return slice_qualifier(word, words).length > 0;
}

// 2, 4 or 8 if the word has a vector's qualifier; otherwise 1.
uint32_t slice_vector_length(struct slice word);
// The width of the type among the word's qualifiers, times its vector's length; 0 if it has none.
uint32_t slice_type_bits(struct slice word);
// Reads an integer in any of PTX's bases.
bool slice_number(struct slice slice, int64_t *number);
