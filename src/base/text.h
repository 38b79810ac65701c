// Building strings, and making users' text safe to show. Returned pointers are released with free().
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *text_format_list(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

// Replaces `*text`, which may be NULL, with a longer one.
void text_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

// A short phrase that needs no releasing: use `text_bytes(n).text` as an argument.
struct phrase {
  char text[96];
};
struct phrase text_bytes(uint64_t bytes);                   // "48 bytes", "1.6 MB"
struct phrase text_count(uint64_t count, const char *noun); // "1 stream", "1,200 code libraries"
struct phrase text_duration(uint64_t nanoseconds);          // "850 ns", "12.5 ms"

// If it is longer than `bytes`, it is cut between two characters and ends in "...".
char *text_shortened(const char *text, size_t bytes);

// Valid UTF-8, in which each stray byte has become \xNN. With `for_terminal`, so has each control character
// but the tab, and each mark that reorders text. URLs lose their credentials and queries.
char *text_escaped(const char *text, bool for_terminal);

// `text`, or `fallback` if that is NULL. Neither is copied.
static inline const char *text_or(const char *text, const char *fallback) { return text ? text : fallback; }

bool text_ends_with(const char *text, const char *ending);
const char *text_file_name(const char *path); // points into `path`

char *text_copy(const char *text); // NULL for NULL
bool text_starts_with(const char *text, const char *start);
char *text_folder(const char *path);                      // "." if the path names none
char *text_path_in(const char *folder, const char *path); // an absolute path stays as it is

// As one word of a shell command.
char *text_quoted(const char *text);
