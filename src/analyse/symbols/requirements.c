#include "analyse/symbols/requirements.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/words.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FILE_LIMIT = 32 * 1000 * 1000, MOST_FILES = 200, MOST_GROUPS = 3 };

enum pattern { REQUIRES, INCLUDE, IF, IF_OPENMP, IF_UNDEFINED, DEFINE, ELSE, END_IF, PATTERN_COUNT };

#define START "^[[:space:]]*"
#define DIRECTIVE START "#[[:space:]]*"
#define SPACE "[[:space:]]+"
static const char *const pattern_texts[PATTERN_COUNT] = {
    [REQUIRES] =
        START "(#[[:space:]]*pragma" SPACE "omp|[!c*]\\$omp|_Pragma[( ]+\"omp|\\[\\[omp::directive[( ]+)"
              "[[:space:]]*requires[^/!]*(unified_shared_memory|self_maps)",
    [INCLUDE] = START "#?[[:space:]]*include[[:space:]]*[\"']([^\"']+)[\"']",
    [IF] = DIRECTIVE "if",
    [IF_OPENMP] = DIRECTIVE "if(def|" SPACE "defined)[( ]+_OPENMP[)[:space:]]*$",
    [IF_UNDEFINED] = DIRECTIVE "ifndef" SPACE "([[:alnum:]_]+)",
    [DEFINE] = DIRECTIVE "define" SPACE "([[:alnum:]_]+)",
    [ELSE] = DIRECTIVE "el",
    [END_IF] = DIRECTIVE "endif",
};

struct scan {
  regex_t patterns[PATTERN_COUNT];
  struct words files; // to read, in order; headers are added as they are met
};

static bool matches(const struct scan *scan, enum pattern pattern, const char *line) {
  return !regexec(&scan->patterns[pattern], line, 0, NULL, 0);
}

// The text of the pattern's first group, to be released with free(); NULL if the line does not match.
static char *captured(const struct scan *scan, enum pattern pattern, const char *line) {
  regmatch_t groups[MOST_GROUPS];
  if (regexec(&scan->patterns[pattern], line, MOST_GROUPS, groups, 0)) return NULL;
  return text_format("%.*s", (int)(groups[1].rm_eo - groups[1].rm_so), line + groups[1].rm_so);
}

// Whether the line is an #ifndef whose macro the next line defines. `rest` is the text after the line.
static bool is_include_guard(const struct scan *scan, const char *line, const char *rest) {
  char *tested = captured(scan, IF_UNDEFINED, line);
  char *defined = tested && rest ? captured(scan, DEFINE, rest) : NULL;
  bool is_guard = defined && !strcmp(tested, defined);
  free(defined);
  free(tested);
  return is_guard;
}

// Blanks out C's block comments, and joins continued lines.
static void flatten(char *text) {
  for (char *at = text; *at; at++) {
    if (at[0] == '\\' && at[1] == '\n') memset(at, ' ', 2);
    if (at[0] == '/' && at[1] == '/') at += strcspn(at, "\n") - 1;
    if (at[0] != '/' || at[1] != '*') continue;
    const char *end = strstr(at + 2, "*/");
    if (end) memset(at, ' ', (size_t)(end + 2 - at));
  }
}

static void add_header(struct scan *scan, const char *includer, const char *line) {
  char *name = captured(scan, INCLUDE, line);
  char *folder = text_folder(includer);
  if (name) words_add(&scan->files, text_path_in(folder, name));
  free(folder);
  free(name);
}

// Looks for the directive in the lines that every build compiles, and queues the headers that they include.
static bool text_requires(struct scan *scan, const char *path, char *text) {
  size_t doubtful_depth = 0; // how many conditions are open, from the outermost one that may be false
  flatten(text);
  while (text) {
    const char *line = strsep(&text, "\n");
    if (matches(scan, IF, line)) {
      if (doubtful_depth || !(matches(scan, IF_OPENMP, line) || is_include_guard(scan, line, text)))
        doubtful_depth++;
    } else if (matches(scan, END_IF, line)) {
      if (doubtful_depth) doubtful_depth--;
    } else if (!doubtful_depth) {
      if (matches(scan, REQUIRES, line)) return true;
      if (matches(scan, ELSE, line)) doubtful_depth = 1;
      add_header(scan, path, line);
    }
  }
  return false;
}

static bool file_requires(struct scan *scan, const char *path) {
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode)) return false;
  char *text = text_file_read(path, FILE_LIMIT, &(struct error){0});
  bool is_required = text && text_requires(scan, path, text);
  free(text);
  return is_required;
}

bool source_requires_shared_memory(const char *path) {
  struct scan scan = {0};
  for (size_t i = 0; i < PATTERN_COUNT; i++)
    if (regcomp(&scan.patterns[i], pattern_texts[i], REG_EXTENDED | REG_ICASE)) memory_exhausted();
  words_add(&scan.files, text_copy(path));
  bool is_required = false;
  for (size_t i = 0; !is_required && i < scan.files.count && i < MOST_FILES; i++)
    is_required = file_requires(&scan, scan.files.items[i]);
  for (size_t i = 0; i < PATTERN_COUNT; i++) regfree(&scan.patterns[i]);
  words_free(&scan.files);
  return is_required;
}
