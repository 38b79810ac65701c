#include "tools/validate/run/logs.h"

#include "base/text.h"
#include "tools/validate/histograms/numbers.h"
#include "tools/validate/lines.h"

#include <ctype.h>
#include <math.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
  SEARCHED_BYTES = 1 << 16,
  TAIL_BYTES = 2000,
  TAIL_LINES = 12,
  LONGEST_LINE = 1 << 16,
  MOST_GROUPS = 10
};

long log_size(const char *path) {
  struct stat status;
  if (stat(path, &status)) return 0;
  return status.st_size;
}

// Reads the end of the log, with a line break for each lone carriage return and a space for each NUL.
static char *read_end(const char *path) {
  char *text = memory_zeroed(SEARCHED_BYTES + 1);
  FILE *file = fopen(path, "re");
  if (!file) return text;
  if (log_size(path) > SEARCHED_BYTES) fseek(file, -SEARCHED_BYTES, SEEK_END);
  size_t end = fread(text, 1, SEARCHED_BYTES, file);
  fclose(file);
  for (size_t i = 0; i < end; i++) {
    if (text[i] == '\r' && text[i + 1] != '\n') text[i] = '\n';
    if (text[i] == '\r' || !text[i]) text[i] = ' ';
  }
  return text;
}

// What is private is hidden before the text is cut, as half of a password would not be recognised.
char *log_tail(const char *path, const struct privacy *privacy) {
  char *raw = read_end(path);
  char *text = privacy_apply(privacy, raw);
  lines_trim_end(text);
  size_t end = strlen(text);
  size_t start = end;
  for (int lines = 0; start && end - start < TAIL_BYTES; start--) {
    if (text[start - 1] == '\n') lines++;
    if (lines == TAIL_LINES) break;
  }
  while ((text[start] & 0xC0) == 0x80) start++; // not in the middle of a UTF-8 character
  char *tail = text_copy(text + start);
  free(text);
  free(raw);
  return tail;
}

// The length of the point, comma or exponent's mark at `at`, if it stands between digits; else 0.
static size_t joint_length(const char *line, const char *at) {
  if (at <= line || !isdigit((unsigned char)at[-1]) || !*at || !strchr(".,eE", *at)) return 0;
  size_t length = 1;
  if (isalpha((unsigned char)*at) && (at[1] == '+' || at[1] == '-')) length++;
  if (!isdigit((unsigned char)at[length])) return 0;
  return length;
}

// Reads the number that a group of the pattern caught. A pattern for plain digits may catch only a piece of
// 9.1e+06 or of 1,200, so the piece is widened to the whole number first.
static bool read_whole_number(const char *line, regmatch_t caught, double *number) {
  const char *start = line + caught.rm_so;
  const char *end = line + caught.rm_eo;
  while (start > line && (isdigit((unsigned char)start[-1]) || joint_length(line, start - 1) ||
                          (start - line > 1 && joint_length(line, start - 2) == 2)))
    start--;
  while (isdigit((unsigned char)*end) || joint_length(line, end)) end += 1 + joint_length(line, end);
  char *whole = text_format("%.*s", (int)(end - start), start);
  char *piece = text_format("%.*s", (int)(caught.rm_eo - caught.rm_so), line + caught.rm_so);
  bool good = numbers_read(whole, '.', number) == A_NUMBER || numbers_read(piece, '.', number) == A_NUMBER;
  free(whole);
  free(piece);
  return good;
}

// Counts a line if it matches. Its number is in the first group that took part, and is 0 if none did.
static void add_match(struct log_matches *matches, const regex_t *compiled, const char *line) {
  regmatch_t groups[MOST_GROUPS];
  if (regexec(compiled, line, MOST_GROUPS, groups, 0)) return;
  size_t group = 1;
  while (group < MOST_GROUPS && groups[group].rm_so < 0) group++;
  double number = 0;
  bool has_group = group < MOST_GROUPS;
  if (has_group && groups[group].rm_so == groups[group].rm_eo) return;
  if (has_group && !(read_whole_number(line, groups[group], &number) && isfinite(number))) {
    matches->has_unread = true;
    matches->last = NAN;
    return;
  }
  matches->count++;
  matches->sum += number;
  matches->last = number;
}

struct log_matches log_search(const char *path, long from, const char *pattern) {
  struct log_matches matches = {0};
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE)) return matches;
  FILE *file = fopen(path, "re");
  static char line[LONGEST_LINE];
  bool is_ready = file && !fseek(file, from, SEEK_SET);
  while (is_ready && fgets(line, sizeof line, file)) {
    // A progress display ends its lines with a carriage return.
    for (char *rest = line; rest;) add_match(&matches, &compiled, strsep(&rest, "\r"));
  }
  if (file) fclose(file);
  regfree(&compiled);
  return matches;
}
