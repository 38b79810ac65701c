#include "inject/kernels/ptx/slices.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 71 }; // enough for 64 in binary, with a prefix and a suffix

bool slice_equals(struct slice a, struct slice b) {
  return a.length == b.length && (!a.length || memcmp(a.text, b.text, a.length) == 0);
}

bool slice_is(struct slice slice, const char *text) {
  return slice_equals(slice, (struct slice){text, strlen(text)});
}

bool slice_starts_with(struct slice slice, const char *text) {
  size_t length = strlen(text);
  return slice.length >= length && memcmp(slice.text, text, length) == 0;
}

bool slice_contains(struct slice slice, const char *text) {
  return slice.length && memmem(slice.text, slice.length, text, strlen(text));
}

bool slice_is_among(struct slice slice, const char *words) {
  if (!slice.length) return false;
  const char *word = words;
  while (true) {
    const char *end = strchrnul(word, ' ');
    if ((size_t)(end - word) == slice.length && memcmp(word, slice.text, slice.length) == 0) return true;
    if (!*end) return false;
    word = end + 1;
  }
}

struct slice slice_stem(struct slice word) {
  if (word.length <= 1) return word;
  const char *dot = memchr(word.text + 1, '.', word.length - 1);
  return dot ? slice_between(word.text, dot) : word;
}

struct slice slice_qualifier(struct slice word, const char *words) {
  for (size_t i = 0; i < word.length; i++) {
    if (word.text[i] != '.') continue;
    struct slice qualifier = slice_stem(slice_between(word.text + i + 1, slice_end(word)));
    if (slice_is_among(qualifier, words)) return qualifier;
  }
  return (struct slice){"", 0};
}

uint32_t slice_vector_length(struct slice word) {
  struct slice vector = slice_qualifier(word, "v2 v4 v8");
  if (!vector.length) return 1;
  return (uint32_t)(vector.text[1] - '0');
}

uint32_t slice_type_bits(struct slice word) {
  static const struct {
    uint32_t bits;
    const char *types;
  } widths[] = {
      {32, "b32 u32 s32 f32 f16x2 bf16x2"},
      {64, "b64 u64 s64 f64"},
      {16, "b16 u16 s16 f16 bf16"},
      {8, "b8 u8 s8"},
      {128, "b128"},
      {1, "pred"},
  };
  for (size_t i = 0; i < COUNT_OF(widths); i++)
    if (slice_has(word, widths[i].types)) return widths[i].bits * slice_vector_length(word);
  return 0;
}

bool slice_number(struct slice slice, int64_t *number) {
  if (!slice.length || slice.length > MOST_DIGITS || slice.text[0] < '0' || slice.text[0] > '9') return false;
  char digits[MOST_DIGITS + 1];
  memcpy(digits, slice.text, slice.length);
  digits[slice.length] = '\0';
  char *suffix;
  if (slice_starts_with(slice, "0b") || slice_starts_with(slice, "0B"))
    *number = (int64_t)strtoull(digits + 2, &suffix, 2);
  else
    *number = (int64_t)strtoull(digits, &suffix, 0);
  return !*suffix || strcmp(suffix, "U") == 0;
}
