#include "inject/kernels/ptx/tokens.h"

#include <stdlib.h>
#include <string.h>

bool slice_is(struct slice slice, const char *text) {
  return strlen(text) == slice.length && (!slice.length || !memcmp(slice.text, text, slice.length));
}

bool slice_equals(struct slice a, struct slice b) {
  return a.length == b.length && (!a.length || !memcmp(a.text, b.text, a.length));
}

bool slice_contains(struct slice slice, const char *text) {
  return slice.length && memmem(slice.text, slice.length, text, strlen(text));
}

bool slice_is_among(struct slice slice, const char *words) {
  for (const char *word = words; *word && slice.length;) {
    const char *end = strchrnul(word, ' ');
    if ((size_t)(end - word) == slice.length && !memcmp(word, slice.text, slice.length)) return true;
    word = *end ? end + 1 : end;
  }
  return false;
}

struct slice slice_stem(struct slice word) {
  const char *dot = word.length > 1 ? memchr(word.text + 1, '.', word.length - 1) : NULL;
  return (struct slice){word.text, dot ? (size_t)(dot - word.text) : word.length};
}

struct slice slice_qualifier(struct slice word, const char *words) {
  for (size_t i = 0; i < word.length; i++) {
    if (word.text[i] != '.') continue;
    struct slice part = slice_stem((struct slice){word.text + i + 1, word.length - i - 1});
    if (slice_is_among(part, words)) return part;
  }
  return (struct slice){"", 0};
}

bool slice_number(struct slice slice, int64_t *number) {
  char digits[72], *end;
  if (!slice.length || slice.length >= sizeof digits || slice.text[0] < '0' || slice.text[0] > '9')
    return false;
  *(char *)mempcpy(digits, slice.text, slice.length) = '\0';
  bool binary = digits[0] == '0' && (digits[1] == 'b' || digits[1] == 'B');
  *number = (int64_t)strtoull(digits + (binary ? 2 : 0), &end, binary ? 2 : 0);
  return !*end || !strcmp(end, "U");
}

uint32_t slice_type_bits(struct slice word) {
  static const struct {
    uint32_t bits;
    const char *types;
  } widths[] = {{32, "b32 u32 s32 f32 f16x2 bf16x2"},
                {64, "b64 u64 s64 f64"},
                {16, "b16 u16 s16 f16 bf16"},
                {8, "b8 u8 s8"},
                {128, "b128"},
                {1, "pred"}};
  struct slice vector = slice_qualifier(word, "v2 v4 v8");
  for (size_t i = 0; i < sizeof widths / sizeof *widths; i++)
    if (slice_has(word, widths[i].types))
      return widths[i].bits * (vector.length ? (uint32_t)(vector.text[1] - '0') : 1);
  return 0;
}

static bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

static bool starts_with(const struct tokens *tokens, const char *at, const char pair[2]) {
  return tokens->end - at >= 2 && at[0] == pair[0] && at[1] == pair[1];
}

// Stops at an unclosed comment.
static const char *skip_space(struct tokens *tokens, const char *at) {
  while (at < tokens->end) {
    size_t left = (size_t)(tokens->end - at);
    const char *next = at + 1;
    if (starts_with(tokens, at, "//")) {
      next = memchr(at, '\n', left);
      if (!next) return tokens->end;
    } else if (starts_with(tokens, at, "/*")) {
      next = memmem(at + 2, left - 2, "*/", 2);
      if (!next) break;
      next += 2;
    } else if (*at != ' ' && (*at < '\t' || *at > '\r')) {
      break;
    }
    tokens->starts_line |= memchr(at, '\n', (size_t)(next - at)) != NULL;
    at = next;
  }
  return at;
}

static const char *string_end(const struct tokens *tokens, const char *at) {
  for (bool escaped = false; ++at < tokens->end && *at && *at != '\n'; escaped = !escaped && *at == '\\')
    if (*at == '"' && !escaped) return at + 1;
  return NULL;
}

static void scan(struct tokens *tokens) {
  tokens->starts_line = false;
  const char *start = skip_space(tokens, tokens->consumed), *at = start;
  if (at == tokens->end) {
    tokens->kind = TOKEN_END;
  } else if (is_in_word(*at)) {
    tokens->kind = TOKEN_WORD;
    while (at < tokens->end && (is_in_word(*at) || starts_with(tokens, at, "::"))) at += *at == ':' ? 2 : 1;
  } else if (*at == '"') {
    const char *end = string_end(tokens, at);
    tokens->kind = end ? TOKEN_STRING : TOKEN_BAD;
    at = end ? end : at;
  } else {
    bool known = *at && strchr("{}()[]<>,;:@!|+-*/&^~=?", *at) && !starts_with(tokens, at, "/*");
    tokens->kind = known ? TOKEN_MARK : TOKEN_BAD;
    at += known;
  }
  tokens->current = (struct slice){start, (size_t)(at - start)};
}

struct tokens tokens_begin(struct slice text) {
  struct tokens tokens = {.start = text.text, .end = text.text + text.length, .consumed = text.text};
  scan(&tokens);
  return tokens;
}

struct slice tokens_next(struct tokens *tokens) {
  struct slice token = tokens->current;
  if (tokens_ended(tokens)) return token;
  tokens->consumed = token.text + token.length;
  scan(tokens);
  return token;
}

bool tokens_take(struct tokens *tokens, char mark) {
  return tokens_at(tokens, mark) && tokens_next(tokens).length;
}

bool tokens_take_number(struct tokens *tokens, int64_t *number) {
  return slice_number(tokens->current, number) && tokens_next(tokens).length;
}

size_t tokens_line(const struct tokens *tokens) {
  size_t line = 1;
  for (const char *at = tokens->start; at < tokens->current.text; at++) line += *at == '\n';
  return line;
}
