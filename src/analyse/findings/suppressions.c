#include "analyse/findings/suppressions.h"

#include "analyse/findings/rule_matching.h"
#include "analyse/symbols/names.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/whole_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILE_LIMIT = 16 * 1000 * 1000 };

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_RESOURCE] = "resource", [FIELD_FUNCTION] = "function", [FIELD_FILE] = "file",
    [FIELD_MODULE] = "module",     [FIELD_UNDER] = "under",
};

#define NO_BREAK_SPACE "\xC2\xA0"
#define LEFT_QUOTE "\xE2\x80\x9C"
#define RIGHT_QUOTE "\xE2\x80\x9D"

// Returns the length of the blank that the text begins with, or 0. The no-break space counts too, because
// text that is pasted from a web page is full of them.
static size_t blank_length(const char *text) {
  if (*text == ' ' || *text == '\t') return 1;
  if (text_starts_with(text, NO_BREAK_SPACE)) return strlen(NO_BREAK_SPACE);
  return 0;
}

static char *skip_blanks(char *text) {
  while (blank_length(text)) text += blank_length(text);
  return text;
}

// Returns the length of the quote that the text begins with, or 0. A word processor's curly quotes count too.
static size_t quote_length(const char *text) {
  if (*text == '"') return 1;
  if (text_starts_with(text, LEFT_QUOTE)) return strlen(LEFT_QUOTE);
  if (text_starts_with(text, RIGHT_QUOTE)) return strlen(RIGHT_QUOTE);
  return 0;
}

// Cuts the next word off `*rest`, without its quotes. Backslashes stay, for the glob. NULL if a quote is
// open.
static char *take_word(char **rest) {
  char *word = *rest;
  char *in = word;
  char *out = word;
  bool quoted = false;
  while (*in && (quoted || !blank_length(in))) {
    if (quote_length(in)) {
      quoted = !quoted;
      in += quote_length(in);
      continue;
    }
    if (*in == '\\' && in[1]) *out++ = *in++;
    *out++ = *in++;
  }
  *rest = skip_blanks(in);
  *out = '\0';
  if (quoted) return NULL;
  return word;
}

static bool names_a_kind(const char *glob) {
  for (enum kind kind = 0; kind < KIND_COUNT; kind++)
    if (kind_glob_matches(glob, kind_name(kind))) return true;
  return false;
}

bool suppressions_rule_covers_kind(const char *text, const char *kind) {
  char *copy = text_copy(text);
  char *rest = skip_blanks(copy);
  const char *glob = take_word(&rest);
  bool covers = !glob || !*glob || kind_glob_matches(glob, kind);
  free(copy);
  return covers;
}

// Adds one word to a rule. The first is the kind, and each later one is FIELD=GLOB.
static bool parse_word(struct suppressions *suppressions, struct suppression *rule, char *word,
                       struct error *error) {
  if (!word) return error_set(error, "%s:%zu: a quote is not closed", rule->path, rule->line);
  if (!rule->kind) {
    rule->kind = table_text(&suppressions->texts, word);
    if (names_a_kind(word)) return true;
    return error_set(error,
                     "%s:%zu: '%s' is not a kind of finding; a rule looks like: leak function=make_cache",
                     rule->path, rule->line, word);
  }
  char *glob = strchr(word, '=');
  if (glob) *glob++ = '\0';
  size_t field = 0;
  while (field < FIELD_COUNT && strcasecmp(word, field_names[field]) != 0) field++;
  if (field == FIELD_COUNT || !glob || !*glob)
    return error_set(
        error,
        "%s:%zu: cannot use '%s'; write function=, file=, module=, resource= or under= and a glob, "
        "with no space between, and quote a glob that has spaces",
        rule->path, rule->line, word);
  if (rule->globs[field])
    return error_set(error, "%s:%zu: %s= is given twice; write two rules", rule->path, rule->line, word);
  rule->globs[field] = table_text(&suppressions->texts, glob);
  return true;
}

bool suppressions_read(struct suppressions *suppressions, const char *path, struct error *error) {
  char *content = text_file_read(path, FILE_LIMIT, error);
  char *rest = content;
  bool good = content != NULL;
  for (size_t number = 1; good && rest; number++) {
    char *line = skip_blanks(strsep(&rest, "\n"));
    if (!*line || *line == '#') continue;
    struct suppression *rule = LIST_ADD(suppressions->rules);
    *rule = (struct suppression){.path = table_text(&suppressions->texts, path),
                                 .line = number,
                                 .text = table_text(&suppressions->texts, line)};
    while (good && *line && *line != '#') good = parse_word(suppressions, rule, take_word(&line), error);
  }
  free(content);
  return good;
}

void suppressions_apply(struct suppressions *suppressions, struct findings *findings) {
  if (!findings->all.count) return;
  struct rule_index index = rule_index_make(suppressions);
  size_t kept = 0;
  LIST_EACH (finding, findings->all) {
    struct suppression *rule = rule_index_first_match(&index, *finding);
    if (!rule) {
      findings->all.items[kept++] = *finding;
      continue;
    }
    rule->findings++;
    rule->occurrences += (*finding)->count;
    *LIST_ADD(findings->suppressed) = *finding;
  }
  findings->all.count = kept;
  rule_index_free(&index);
}

// Writes a glob that matches just this text. A byte that would break the line becomes a wildcard.
static void append_field(char **rule, enum suppression_field field, const char *text) {
  const char *quote = strchr(text, ' ') ? "\"" : "";
  text_append(rule, " %s=%s", field_names[field], quote);
  for (; *text; text++) {
    if (strchr("*?[]\\\"", *text)) text_append(rule, "\\");
    bool is_printable = *text >= ' ' && *text < 0x7F;
    text_append(rule, "%c", is_printable ? *text : '?');
  }
  text_append(rule, "%s", quote);
}

// Returns a rule that hides this finding. It names no line and no folder, so that it outlasts edits.
static char *rule_for(const struct finding *finding) {
  const struct frame *at = finding->location;
  char *rule = text_copy(kind_name(finding->kind));
  char *function = at ? names_bare(at->function) : NULL;
  if (finding->resource) append_field(&rule, FIELD_RESOURCE, finding->resource);
  if (function && *function) append_field(&rule, FIELD_FUNCTION, function);
  if (at && at->file)
    append_field(&rule, FIELD_FILE, text_file_name(at->file));
  else if (at && at->address->module->path[0])
    append_field(&rule, FIELD_MODULE, text_file_name(at->address->module->path));
  else if (!at && finding->advice.file)
    append_field(&rule, FIELD_FILE, text_file_name(finding->advice.file));
  free(function);
  return rule;
}

// Writes a rule for each error and warning that `existing` does not hide. `old` is the text before them.
static void put_new_rules(FILE *out, const char *old, const struct findings *findings,
                          struct suppressions *existing) {
  if (*old && !text_ends_with(old, "\n")) fputc('\n', out);
  struct rule_index index = rule_index_make(existing);
  LIST_EACH (finding, findings->all) {
    if ((*finding)->severity == SEVERITY_NOTE || rule_index_first_match(&index, *finding)) continue;
    char *rule = rule_for(*finding);
    char *comment = text_escaped((*finding)->message, true);
    // Findings in one function give the same rule. Only a new text makes the table of texts grow.
    size_t known = existing->texts.count;
    table_text(&existing->texts, rule);
    if (existing->texts.count > known) fprintf(out, "# %s\n%s\n", comment, rule);
    free(comment);
    free(rule);
  }
  rule_index_free(&index);
}

// Appends to the file, so that runs which share it all keep their rules. Half a rule would hide too much, so
// after a failure the file is cut back to the length that it had.
static bool append_rules(const char *path, const char *old, const struct findings *findings,
                         struct suppressions *existing, struct error *error) {
  FILE *out = fopen(path, "ae");
  if (!out) return error_set(error, "cannot write %s: %s", path, strerror(errno));
  off_t length = lseek(fileno(out), 0, SEEK_END);
  put_new_rules(out, old, findings, existing);
  bool has_failed = ferror(out);
  if (!fclose(out) && !has_failed) return true;
  int cause = errno;
  if (truncate(path, length))
    return error_set(error, "cannot write %s: %s; its last rule may be cut short", path, strerror(cause));
  return error_set(error, "cannot write %s: %s", path, strerror(cause));
}

// Replaces the file with its old text and the new rules, whole or not at all.
static bool rewrite_rules(const char *path, const char *old, const struct findings *findings,
                          struct suppressions *existing, struct error *error) {
  struct whole_file file = whole_file_begin(path);
  if (file.out) {
    fputs(old, file.out);
    put_new_rules(file.out, old, findings, existing);
  }
  return whole_file_commit(&file, error);
}

bool suppressions_generate(const struct findings *findings, const char *path, struct error *error) {
  struct suppressions existing = {0};
  struct stat status;
  bool is_stream = whole_file_is_stream(path);
  bool exists = !is_stream && !stat(path, &status);
  char *old = exists ? text_file_read(path, FILE_LIMIT, error) : text_copy("");
  bool good = old && (!*old || suppressions_read(&existing, path, error));
  // Appending would mix encodings, so a file that reading changed is written again as UTF-8.
  bool was_converted = good && exists && (size_t)status.st_size != strlen(old);
  if (good && (is_stream || was_converted))
    good = rewrite_rules(path, old, findings, &existing, error);
  else if (good)
    good = append_rules(path, old, findings, &existing, error);
  free(old);
  suppressions_free(&existing);
  return good;
}

void suppressions_hide(const struct suppressions *suppressions, struct findings *findings) {
  struct suppressions copy = {0};
  LIST_EACH (rule, suppressions->rules) *LIST_ADD(copy.rules) = *rule;
  suppressions_apply(&copy, findings);
  free(copy.rules.items);
}

void suppressions_free(struct suppressions *suppressions) {
  free(suppressions->rules.items);
  table_free(&suppressions->texts, NULL);
}
