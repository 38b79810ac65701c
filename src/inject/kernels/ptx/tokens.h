// Cuts PTX into tokens. Nothing is copied: every slice points into the text.
#pragma once

#include "base/slice.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool slice_is(struct slice slice, const char *text);
bool slice_equals(struct slice a, struct slice b);
bool slice_contains(struct slice slice, const char *text);
// Whether the slice is one of `words`, which are parted by spaces.
bool slice_is_among(struct slice slice, const char *words);
// The part before the first dot that is not at the start: "ld" of "ld.global.u32".
struct slice slice_stem(struct slice word);
// The first of the parts after a dot that is among `words`, or an empty slice.
struct slice slice_qualifier(struct slice word, const char *words);
static inline bool slice_has(struct slice word, const char *words) {
  return slice_qualifier(word, words).length;
}
// Reads an integer in any of PTX's bases.
bool slice_number(struct slice slice, int64_t *number);
// The width of the first type among the word's qualifiers, times its vector's length; 0 if it has none.
uint32_t slice_type_bits(struct slice word);

enum token_kind {
  TOKEN_END,
  TOKEN_WORD,   // a name, number, directive or opcode, with its qualifiers
  TOKEN_STRING, // with its quotes
  TOKEN_MARK,   // one character
  TOKEN_BAD,    // an unclosed string or comment, or a byte that PTX does not have
};

struct tokens {
  const char *start, *end;
  const char *consumed; // the end of the token before the current one
  enum token_kind kind;
  struct slice current;
  bool starts_line;
};

struct tokens tokens_begin(struct slice text);
// Moves on, and gives the token that was current. The end, and a bad token, are never passed.
struct slice tokens_next(struct tokens *tokens);

static inline bool tokens_ended(const struct tokens *tokens) {
  return tokens->kind == TOKEN_END || tokens->kind == TOKEN_BAD;
}
static inline bool tokens_at(const struct tokens *tokens, char mark) {
  return tokens->kind == TOKEN_MARK && tokens->current.text[0] == mark;
}
// Moves on if the current token is this mark.
bool tokens_take(struct tokens *tokens, char mark);
// Moves on if it is a number.
bool tokens_take_number(struct tokens *tokens, int64_t *number);
size_t tokens_line(const struct tokens *tokens);
