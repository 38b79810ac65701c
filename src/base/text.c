#include "base/text.h"

#include "base/memory.h"
#include "base/secrets.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *text_format_list(const char *format, va_list arguments) {
  char *text;
  if (vasprintf(&text, format, arguments) < 0) memory_exhausted();
  return text;
}

char *text_format(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = text_format_list(format, arguments);
  va_end(arguments);
  return text;
}

void text_append(char **text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *more = text_format_list(format, arguments);
  va_end(arguments);
  char *joined = text_format("%s%s", *text ? *text : "", more);
  free(more);
  free(*text);
  *text = joined;
}

struct phrase text_bytes(uint64_t bytes) {
  static const char *const units[] = {"kB", "MB", "GB", "TB", "PB", "EB"};
  if (bytes < 10000) return text_count(bytes, "byte");
  double size = (double)bytes / 1000;
  size_t unit = 0;
  for (; size >= 999.5; unit++) size /= 1000; // from 999.5 on it would be rounded to four digits
  int decimals = size < 99.95 ? 1 : 0;
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals, size, units[unit]);
  return phrase;
}

// With a comma between each three digits.
static struct phrase grouped_digits(uint64_t number) {
  char digits[24];
  int length = snprintf(digits, sizeof digits, "%" PRIu64, number);
  struct phrase grouped;
  char *out = grouped.text;
  for (int i = 0; i < length; i++) {
    if (i && (length - i) % 3 == 0) *out++ = ',';
    *out++ = digits[i];
  }
  *out = '\0';
  return grouped;
}

struct phrase text_count(uint64_t count, const char *noun) {
  int stem_length = (int)strlen(noun);
  const char *ending = "s";
  if (count == 1) {
    ending = "";
  } else if (text_ends_with(noun, "ry")) {
    stem_length--;
    ending = "ies";
  } else if (text_ends_with(noun, "s") || text_ends_with(noun, "ch")) {
    ending = "es";
  }
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.31s %.*s%s", grouped_digits(count).text, stem_length, noun,
           ending);
  return phrase;
}

// How many decimals show a number below 1,000 with three digits, once it is rounded.
static int decimals_for_three_digits(double number) {
  if (number >= 99.95) return 0;
  if (number >= 9.995) return 1;
  return 2;
}

struct phrase text_duration(uint64_t nanoseconds) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  double time = (double)nanoseconds;
  size_t unit = 0;
  for (; time >= 999.5 && unit + 1 < COUNT_OF(units); unit++) time /= 1000;
  int decimals = unit == 0 ? 0 : decimals_for_three_digits(time);
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s", decimals, time, units[unit]);
  return phrase;
}

// Whether the byte is one of a UTF-8 sequence's later ones.
static bool is_continuation(unsigned char byte) { return (byte & 0xC0) == 0x80; }

char *text_shortened(const char *text, size_t bytes) {
  if (strlen(text) <= bytes) return text_copy(text);
  while (bytes && is_continuation((unsigned char)text[bytes])) bytes--;
  return text_format("%.*s...", (int)bytes, text);
}

// The length of the UTF-8 sequence that begins with this byte, or 0 if none can.
static size_t sequence_length(unsigned char first) {
  if (first < 0x80) return 1;
  if (first < 0xC0) return 0;
  if (first < 0xE0) return 2;
  if (first < 0xF0) return 3;
  if (first < 0xF8) return 4;
  return 0;
}

// Decodes the UTF-8 sequence at `text`. Returns its length, or 0 if it is not valid.
static size_t decode(const unsigned char *text, uint32_t *character) {
  static const uint32_t least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
  size_t length = sequence_length(text[0]);
  *character = text[0];
  if (length <= 1) return length;
  *character &= 0x7Fu >> length;
  for (size_t i = 1; i < length; i++) {
    if (!is_continuation(text[i])) return 0;
    *character = *character << 6 | (text[i] & 0x3F);
  }
  bool is_overlong = *character < least_of_length[length];
  bool is_surrogate = *character >= 0xD800 && *character < 0xE000;
  if (is_overlong || is_surrogate || *character > 0x10FFFF) return 0;
  return length;
}

static bool steers_terminal(uint32_t character) {
  bool is_control = (character < 0x20 && character != '\t') || (character >= 0x7F && character < 0xA0);
  bool reorders_text =
      (character >= 0x202A && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
  return is_control || reorders_text;
}

char *text_escaped(const char *given, bool for_terminal) {
  enum { ESCAPE_LENGTH = 4 }; // of \xNN
  const char *text = given;
  char *stripped = NULL;
  if (strstr(given, "://")) {
    stripped = text_copy(given);
    secrets_strip_urls(stripped);
    text = stripped;
  }
  char *escaped = memory_zeroed(strlen(text) * ESCAPE_LENGTH + 1);
  char *out = escaped;
  while (*text) {
    uint32_t character;
    size_t length = decode((const unsigned char *)text, &character);
    if (!length || (for_terminal && steers_terminal(character))) {
      out += snprintf(out, ESCAPE_LENGTH + 1, "\\x%02x", (unsigned char)*text);
      text++;
    } else {
      out = mempcpy(out, text, length);
      text += length;
    }
  }
  free(stripped);
  return escaped;
}

bool text_ends_with(const char *text, const char *ending) {
  size_t length = strlen(text);
  size_t tail = strlen(ending);
  return length >= tail && !strcmp(text + length - tail, ending);
}

const char *text_file_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

char *text_copy(const char *text) { return text ? text_format("%s", text) : NULL; }

bool text_starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

char *text_folder(const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) return text_copy(".");
  if (slash == path) return text_copy("/");
  return text_format("%.*s", (int)(slash - path), path);
}

char *text_path_in(const char *folder, const char *path) {
  return *path == '/' ? text_copy(path) : text_format("%s/%s", folder, path);
}

char *text_quoted(const char *text) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (*text && !text[strspn(text, plain)]) return text_copy(text);
  char *quoted = text_copy("'");
  for (const char *in = text; *in;) {
    size_t length = strcspn(in, "'");
    text_append(&quoted, "%.*s", (int)length, in);
    in += length;
    if (*in == '\'') {
      text_append(&quoted, "'\\''"); // end the quotation, add an escaped quote, and begin another
      in++;
    }
  }
  text_append(&quoted, "'");
  return quoted;
}
