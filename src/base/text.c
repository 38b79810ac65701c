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
  char *more = text_format_list(format, arguments), *joined = text_format("%s%s", *text ? *text : "", more);
  va_end(arguments);
  free(more);
  free(*text);
  *text = joined;
}

struct phrase text_bytes(uint64_t bytes) {
  static const char *const units[] = {"kB", "MB", "GB", "TB", "PB", "EB"};
  if (bytes < 10000) return text_count(bytes, "byte");
  double size = (double)bytes / 1000;
  size_t unit = 0;
  for (; size >= 999.5; unit++) size /= 1000;
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s", size < 99.95, size, units[unit]);
  return phrase;
}

struct phrase text_count(uint64_t count, const char *noun) {
  char digits[24], grouped[32], *out = grouped;
  int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
  for (int i = 0; i < length; i++) {
    if (i && (length - i) % 3 == 0) *out++ = ',';
    *out++ = digits[i];
  }
  *out = '\0';
  bool ends_in_y = count != 1 && text_ends_with(noun, "ry");
  bool hisses = text_ends_with(noun, "s") || text_ends_with(noun, "ch");
  const char *plural = count == 1 ? "" : ends_in_y ? "ies" : hisses ? "es" : "s";
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%s %.*s%s", grouped, (int)strlen(noun) - ends_in_y, noun,
           plural);
  return phrase;
}

struct phrase text_duration(uint64_t nanoseconds) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  double time = (double)nanoseconds;
  size_t unit = 0;
  for (; time >= 999.5 && unit + 1 < sizeof units / sizeof *units; unit++) time /= 1000;
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, "%.*f %s",
           !unit || time >= 99.95 ? 0
           : time >= 9.995        ? 1
                                  : 2,
           time, units[unit]);
  return phrase;
}

char *text_shortened(const char *text, size_t bytes) {
  if (strlen(text) <= bytes) return text_copy(text);
  while (bytes && (text[bytes] & 0xC0) == 0x80) bytes--;
  return text_format("%.*s...", (int)bytes, text);
}

// The length of the UTF-8 sequence at `text`, or 0 if it is not one.
static size_t decode(const unsigned char *text, uint32_t *character) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  size_t length = text[0] < 0x80 ? 1 : text[0] < 0xC0 ? 0 : text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
  if (text[0] >= 0xF8) return 0;
  *character = length == 1 ? text[0] : text[0] & (0x7Fu >> length);
  for (size_t i = 1; i < length; i++) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    *character = *character << 6 | (text[i] & 0x3F);
  }
  bool surrogate = *character >= 0xD800 && *character < 0xE000;
  return *character < least[length] || *character > 0x10FFFF || surrogate ? 0 : length;
}

static bool steers_terminal(uint32_t c) {
  return (c < 0x20 && c != '\t') || (c >= 0x7F && c < 0xA0) || (c >= 0x202A && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

char *text_escaped(const char *given, bool for_terminal) {
  char *stripped = strstr(given, "://") ? text_copy(given) : NULL;
  if (stripped) secrets_strip_urls(stripped);
  const char *text = stripped ? stripped : given;
  char *escaped = memory_zeroed(strlen(text) * 4 + 1), *out = escaped;
  while (*text) {
    uint32_t character;
    size_t length = decode((const unsigned char *)text, &character);
    if (!length || (for_terminal && steers_terminal(character))) {
      out += snprintf(out, 5, "\\x%02x", (unsigned char)*text++);
    } else {
      out = mempcpy(out, text, length);
      text += length;
    }
  }
  free(stripped);
  return escaped;
}

bool text_ends_with(const char *text, const char *ending) {
  size_t length = strlen(text), tail = strlen(ending);
  return length >= tail && !strcmp(text + length - tail, ending);
}

const char *text_file_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

char *text_copy(const char *text) { return text ? text_format("%s", text) : NULL; }

bool text_starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

char *text_folder(const char *path) {
  int length = (int)(text_file_name(path) - path);
  return length ? text_format("%.*s", length > 1 ? length - 1 : 1, path) : text_copy(".");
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
    text_append(&quoted, "%.*s%s", (int)length, in, in[length] ? "'\\''" : "");
    in += length + (in[length] != '\0');
  }
  text_append(&quoted, "'");
  return quoted;
}
