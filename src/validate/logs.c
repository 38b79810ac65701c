#include "validate/logs.h"

#include "base/text.h"
#include "histograms/numbers.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { TAIL_BYTES = 2000, TAIL_LINES = 12, LONGEST_LINE = 1 << 16, MOST_GROUPS = 10 };

long log_size(const char *path) {
  struct stat status;
  return stat(path, &status) ? 0 : status.st_size;
}

char *log_tail(const char *path) {
  char text[TAIL_BYTES + 1];
  FILE *file = fopen(path, "re");
  if (file && log_size(path) > TAIL_BYTES) fseek(file, -TAIL_BYTES, SEEK_END);
  size_t end = file ? fread(text, 1, TAIL_BYTES, file) : 0;
  if (file) fclose(file);
  for (size_t i = 0; i < end; i++)
    if (!text[i] || text[i] == '\r')
      text[i] = (char)(text[i] && (i + 1 == end || text[i + 1] != '\n') ? '\n' : ' ');
  while (end && text[end - 1] == '\n') end--;
  text[end] = '\0';
  size_t start = end;
  for (int lines = 0; start && (lines += text[start - 1] == '\n') < TAIL_LINES;) start--;
  while ((text[start] & 0xC0) == 0x80) start++;
  return text_copy(text + start);
}

static void add_match(struct log_matches *matches, const regex_t *compiled, char *line) {
  regmatch_t groups[MOST_GROUPS];
  if (regexec(compiled, line, MOST_GROUPS, groups, 0)) return;
  size_t group = 1;
  while (group < MOST_GROUPS && groups[group].rm_so < 0) group++;
  double number = 0;
  if (group < MOST_GROUPS) {
    line[groups[group].rm_eo] = '\0';
    if (numbers_read(line + groups[group].rm_so, '.', &number) != A_NUMBER) return;
  }
  *matches = (struct log_matches){matches->count + 1, matches->sum + number, number};
}

struct log_matches log_search(const char *path, long from, const char *pattern) {
  struct log_matches matches = {0};
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE)) return matches;
  FILE *file = fopen(path, "re");
  static char line[LONGEST_LINE];
  if (file && !fseek(file, from, SEEK_SET))
    while (fgets(line, sizeof line, file)) add_match(&matches, &compiled, line);
  if (file) fclose(file);
  regfree(&compiled);
  return matches;
}
