#include "inject/kernels/ptx/tokens.h"

#include <string.h>

// These do not use <ctype.h>, whose answers depend on the locale that the user's program has set.
static bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static bool has_pair_at(const struct tokens *tokens, const char *at, const char pair[2]) {
  return tokens->end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

// The end of the comment or the one space at `at`; NULL if there is neither, or the comment is not closed.
static const char *space_end(const struct tokens *tokens, const char *at) {
  size_t left = (size_t)(tokens->end - at);
  if (is_space(*at)) return at + 1;
  if (has_pair_at(tokens, at, "//")) {
    const char *line_end = memchr(at, '\n', left);
    return line_end ? line_end : tokens->end;
  }
  if (!has_pair_at(tokens, at, "/*")) return NULL;
  const char *closing = memmem(at + 2, left - 2, "*/", 2);
  return closing ? closing + 2 : NULL;
}

static const char *skip_space(const struct tokens *tokens, const char *at) {
  while (at < tokens->end) {
    const char *next = space_end(tokens, at);
    if (!next) break;
    at = next;
  }
  return at;
}

// A qualifier may have "::" in it, as "shared::cta" does.
static const char *word_end(const struct tokens *tokens, const char *at) {
  while (at < tokens->end) {
    if (is_in_word(*at))
      at++;
    else if (has_pair_at(tokens, at, "::"))
      at += 2;
    else
      break;
  }
  return at;
}

// NULL if the string is not closed on its line.
static const char *string_end(const struct tokens *tokens, const char *quote) {
  bool is_escaped = false;
  for (const char *at = quote + 1; at < tokens->end && *at && *at != '\n'; at++) {
    if (*at == '"' && !is_escaped) return at + 1;
    is_escaped = !is_escaped && *at == '\\';
  }
  return NULL;
}

static bool is_punctuation(const struct tokens *tokens, const char *at) {
  return *at && strchr("{}()[]<>,;:@!|+-*/&^~=?", *at) && !has_pair_at(tokens, at, "/*");
}

// Finds the token that follows what has been consumed. The end, and a bad token, are empty.
static void scan(struct tokens *tokens) {
  const char *start = skip_space(tokens, tokens->consumed);
  const char *end = NULL;
  if (start == tokens->end) {
    tokens->kind = TOKEN_END;
    end = start;
  } else if (is_in_word(*start)) {
    tokens->kind = TOKEN_WORD;
    end = word_end(tokens, start);
  } else if (*start == '"') {
    tokens->kind = TOKEN_STRING;
    end = string_end(tokens, start);
  } else if (is_punctuation(tokens, start)) {
    tokens->kind = TOKEN_PUNCTUATION;
    end = start + 1;
  }
  if (!end) {
    tokens->kind = TOKEN_BAD;
    end = start;
  }
  tokens->current = slice_between(start, end);
}

struct tokens tokens_begin(struct slice text) {
  struct tokens tokens = {.start = text.text, .end = slice_end(text), .consumed = text.text};
  scan(&tokens);
  return tokens;
}

struct slice tokens_next(struct tokens *tokens) {
  struct slice token = tokens->current;
  if (tokens_ended(tokens)) return token;
  tokens->consumed = slice_end(token);
  scan(tokens);
  return token;
}

bool tokens_at_any(const struct tokens *tokens, const char *punctuation) {
  return tokens->kind == TOKEN_PUNCTUATION && strchr(punctuation, tokens->current.text[0]);
}

bool tokens_take(struct tokens *tokens, char punctuation) {
  if (!tokens_at(tokens, punctuation)) return false;
  tokens_next(tokens);
  return true;
}

bool tokens_take_number(struct tokens *tokens, int64_t *number) {
  if (!slice_number(tokens->current, number)) return false;
  tokens_next(tokens);
  return true;
}

bool tokens_take_signed_number(struct tokens *tokens, int64_t *number) {
  bool is_negative = tokens_take(tokens, '-');
  if (!tokens_take_number(tokens, number)) return false;
  if (is_negative) *number = (int64_t)(0 - (uint64_t)*number);
  return true;
}

bool tokens_starts_line(const struct tokens *tokens) {
  return slice_contains(slice_between(tokens->consumed, tokens->current.text), "\n");
}

size_t tokens_line(const struct tokens *tokens) {
  size_t line = 1;
  for (const char *at = tokens->start; at < tokens->current.text; at++)
    if (*at == '\n') line++;
  return line;
}
