#include "tools/validate/plan/settings.h"

#include "base/spelling.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { LARGEST_COUNT = 1000000 };

void *setting_fail(struct reader *reader, const struct node *node, const char *format, ...) {
  if (reader->failed) return NULL;
  va_list arguments;
  va_start(arguments, format);
  char *message = text_format_list(format, arguments);
  va_end(arguments);
  error_set(reader->error, "%s:%u: %s", reader->path, node->line, message);
  reader->failed = true;
  free(message);
  return NULL;
}

void setting_unknown(struct reader *reader, const struct node *node, const char *what, const char *name,
                     const char *known) {
  struct words names = {0};
  words_split(&names, known, " ");
  const char *nearest = spelling_nearest(name, &names);
  char *list = words_joined(&names, ", ");
  if (nearest)
    setting_fail(reader, node, "unknown %s '%s'; did you mean '%s'?", what, name, nearest);
  else
    setting_fail(reader, node, "unknown %s '%s'; here there can be: %s", what, name, *list ? list : "none");
  free(list);
  words_free(&names);
}

static const char *name_of(const struct node *node) { return node->key ? node->key : "this"; }

// Whether `word` is one of `list`, which has spaces between its words.
static bool is_among(const char *word, const char *list) {
  struct words words = {0};
  words_split(&words, list, " ");
  bool is_there = words_has(&words, word);
  words_free(&words);
  return is_there;
}

const struct node *setting_map(struct reader *reader, const struct node *node, const char *keys) {
  if (!node || reader->failed) return NULL;
  if (node->kind != NODE_MAP) {
    const char *hint = node->kind == NODE_LIST ? "without dashes" : "with a space after the colon";
    if (!keys)
      return setting_fail(reader, node, "%s takes lines of the form 'name: value', %s", name_of(node), hint);
    return setting_fail(reader, node, "%s takes lines of the form 'name: value', %s, from: %s", name_of(node),
                        hint, keys);
  }
  if (!keys) return node;
  // Keys that begin with "x-" are ignored, so that users have somewhere to define anchors.
  LIST_EACH (item, node->items)
    if (!is_among(item->key, keys) && !text_starts_with(item->key, "x-"))
      setting_unknown(reader, item, "setting", item->key, keys);
  if (reader->failed) return NULL;
  return node;
}

const struct node *setting_if_map(struct reader *reader, const struct node *node, const char *keys) {
  if (!node || node->kind != NODE_MAP) return NULL;
  return setting_map(reader, node, keys);
}

const struct node *setting_main(const struct node *node, const struct node *map, const char *key) {
  if (!map) return node;
  return node_get(map, key);
}

struct nodes setting_list(const struct reader *reader, const struct node *node) {
  if (!node || reader->failed) return (struct nodes){0};
  if (node->kind != NODE_LIST) return (struct nodes){node, 1};
  return (struct nodes){node->items.items, node->items.count};
}

const char *setting_text(struct reader *reader, const struct node *node) {
  if (!node || reader->failed) return NULL;
  if (node->kind == NODE_TEXT) return node->text;
  // YAML reads a bare {build} as a map with one empty key.
  if (node->kind == NODE_MAP && node->items.count == 1 && node->items.items->kind == NODE_EMPTY)
    return setting_fail(reader, node, "put a value that begins with a placeholder in quotes: \"{%s}\"",
                        node->items.items->key);
  const char *problem = "not a map; put one that has ': ' in quotes";
  if (node->kind == NODE_EMPTY) problem = "and has none";
  if (node->kind == NODE_LIST) problem = "not a list";
  return setting_fail(reader, node, "%s takes one value, %s", name_of(node), problem);
}

void setting_words(struct reader *reader, const struct node *node, struct words *words) {
  struct nodes list = setting_list(reader, node);
  LIST_EACH (item, list) words_add(words, text_copy(setting_text(reader, item)));
}

unsigned setting_choice(struct reader *reader, const struct node *node, const char *const *choices,
                        size_t count) {
  const char *text = setting_text(reader, node);
  if (!text) return 0;
  for (unsigned i = 0; i < count; i++)
    if (!strcmp(text, choices[i])) return i;
  char *known = text_copy(choices[0]);
  for (size_t i = 1; i < count; i++) text_append(&known, " %s", choices[i]);
  setting_unknown(reader, node, node->key ? node->key : "value", text, known);
  free(known);
  return 0;
}

bool setting_flag(struct reader *reader, const struct node *node, bool otherwise) {
  const char *text = setting_text(reader, node);
  if (!text) return otherwise;
  if (!strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcasecmp(text, "on")) return true;
  if (!strcasecmp(text, "false") || !strcasecmp(text, "no") || !strcasecmp(text, "off")) return false;
  setting_fail(reader, node, "%s is true or false, not '%s'", name_of(node), text);
  return otherwise;
}

struct unit {
  const char *name;
  double size;
};

// Reads a number that is not negative, and scales it by its unit. `units` ends with the one that has no name,
// which a plain number has. `form` says in an error what is expected.
static double read_amount(struct reader *reader, const struct node *node, const struct unit *units,
                          const char *form, double otherwise) {
  const char *text = setting_text(reader, node);
  if (!text) return otherwise;
  char *digits = text_copy(text);
  char *out = digits;
  char *end;
  for (const char *in = text; *in; in++)
    if (*in != '_') *out++ = *in;
  *out = '\0';
  double value = strtod(digits, &end);
  const char *unit = end + strspn(end, " ");
  while (*units->name && strcmp(unit, units->name) != 0) units++;
  bool good = end != digits && isfinite(value) && value >= 0 && !strcmp(unit, units->name);
  free(digits);
  if (good) return value * units->size;
  setting_fail(reader, node, "%s takes %s, not '%s'", name_of(node), form, text);
  return otherwise;
}

double setting_number(struct reader *reader, const struct node *node, double otherwise) {
  return read_amount(reader, node, &(struct unit){"", 1}, "a number such as 1000 or 0.5", otherwise);
}

unsigned setting_count(struct reader *reader, const struct node *node, unsigned least, unsigned otherwise) {
  double value = setting_number(reader, node, otherwise);
  if (!node || (value >= least && value <= LARGEST_COUNT && value == floor(value))) return (unsigned)value;
  setting_fail(reader, node, "%s takes a whole number from %u to %d", name_of(node), least, LARGEST_COUNT);
  return otherwise;
}

double setting_share(struct reader *reader, const struct node *node, double otherwise) {
  double value = read_amount(reader, node, (struct unit[]){{"%", 0.01}, {"", 1}},
                             "a share such as 0.05 or 5%", otherwise);
  if (node && value >= 1)
    setting_fail(reader, node, "%s takes a share below 1, such as 0.05 or 5%%", name_of(node));
  return value;
}

double setting_seconds(struct reader *reader, const struct node *node, double otherwise) {
  static const struct unit units[] = {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"", 1}};
  double value = read_amount(reader, node, units, "seconds, or a time such as 10m or 2h", otherwise);
  if (node && value == 0) setting_fail(reader, node, "%s must be more than 0", name_of(node));
  return value;
}

// Makes a path absolute. It is relative to the file's folder, or to the home folder if it begins with "~/".
static char *absolute_path(const struct reader *reader, const char *text) {
  const char *home = getenv("HOME");
  if (home && text_starts_with(text, "~/")) return text_format("%s%s", home, text + 1);
  if (!strcmp(text, ".")) return text_copy(reader->folder);
  if (text_starts_with(text, "./")) text += 1 + strspn(text + 1, "/");
  return text_path_in(reader->folder, text);
}

const char *setting_path(struct reader *reader, const struct node *node) {
  const char *text = setting_text(reader, node);
  if (!text) return NULL;
  char *path = absolute_path(reader, text);
  const char *kept = NULL;
  if (*text && !access(path, F_OK))
    kept = table_text(reader->texts, path);
  else
    setting_fail(reader, node, "cannot find '%s': %s; paths are relative to %s", text,
                 strerror(*text ? errno : ENOENT), reader->folder);
  free(path);
  return kept;
}

const char *setting_pattern(struct reader *reader, const struct node *node) {
  const char *text = setting_text(reader, node);
  if (!text) return NULL;
  if (strstr(text, "\\d"))
    return setting_fail(reader, node, "a POSIX regular expression has no \\d; write [0-9]");
  regex_t compiled;
  char cause[200];
  int status = regcomp(&compiled, text, REG_EXTENDED);
  if (status) {
    regerror(status, &compiled, cause, sizeof cause);
    return setting_fail(reader, node, "%s is not a regular expression: %s", name_of(node), cause);
  }
  size_t groups = compiled.re_nsub;
  regfree(&compiled);
  if (!groups)
    return setting_fail(reader, node, "put the number in %s in brackets, as in 'took ([0-9.]+)'",
                        name_of(node));
  return text;
}
