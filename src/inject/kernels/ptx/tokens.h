// Cuts PTX into tokens. Nothing is copied: every slice points into the text.
#pragma once

#include "inject/kernels/ptx/slices.h"

enum token_kind {
  TOKEN_END,
  TOKEN_WORD,        // a name, number, directive or opcode, with its qualifiers
  TOKEN_STRING,      // with its quotes
  TOKEN_PUNCTUATION, // one character
  TOKEN_BAD,         // an unclosed string or comment, or a byte that PTX does not have
};

// A position in a text. It may be copied, to look ahead.
struct tokens {
  const char *start;
  const char *end;
  const char *consumed; // the end of the token before the current one
  struct slice current;
  enum token_kind kind; // of the current token
};

struct tokens tokens_begin(struct slice text);
// Moves on, and gives the token that was current. The end, and a bad token, are never passed.
struct slice tokens_next(struct tokens *tokens);

static inline bool tokens_ended(const struct tokens *tokens) {
  return tokens->kind == TOKEN_END || tokens->kind == TOKEN_BAD;
}

static inline bool tokens_at(const struct tokens *tokens, char punctuation) {
  return tokens->kind == TOKEN_PUNCTUATION && tokens->current.text[0] == punctuation;
}

// Whether the current token is one of these characters.
bool tokens_at_any(const struct tokens *tokens, const char *punctuation);

// Each of these moves on only if the current token is what it asks for, and returns whether it was.
bool tokens_take(struct tokens *tokens, char punctuation);
bool tokens_take_number(struct tokens *tokens, int64_t *number);
// This also takes a minus sign before the number, even if no number follows.
bool tokens_take_signed_number(struct tokens *tokens, int64_t *number);

// Whether a line break comes before the current token.
bool tokens_starts_line(const struct tokens *tokens);
// The line of the text that the current token is on, counting from 1.
size_t tokens_line(const struct tokens *tokens);
