#include "tools/validate/settings.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { LONGEST_NAME = 64, LARGEST_COUNT = 1000000 };

void *setting_fail(struct reader *reader, const struct node *node, const char *format, ...) {
  if (reader->failed) return NULL;
  va_list arguments;
  va_start(arguments, format);
  char *message = text_format_list(format, arguments);
  va_end(arguments);
  reader->failed = !error_set(reader->error, "%s:%u: %s", reader->path, node->line, message);
  free(message);
  return NULL;
}

// Levenshtein's, without regard to case.
static size_t distance(const char *a, const char *b) {
  size_t row[LONGEST_NAME + 1], length = strnlen(b, LONGEST_NAME);
  for (size_t j = 0; j <= LONGEST_NAME; j++) row[j] = j;
  for (; *a; a++) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= length; j++) {
      size_t replaced = diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
      size_t skipped = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
      diagonal = row[j];
      row[j] = replaced < skipped ? replaced : skipped;
    }
  }
  return row[length];
}

void setting_unknown(struct reader *reader, const struct node *node, const char *what, const char *name,
                     const char *known) {
  struct words names = {0};
  words_split(&names, known, " ");
  const char *nearest = NULL;
  size_t least = strlen(name) < 5 ? 2 : 3;
  LIST_EACH (each, names) {
    size_t apart = text_starts_with(name, *each) || (strlen(name) > 2 && text_starts_with(*each, name))
                       ? 1
                       : distance(name, *each);
    if (apart < least) least = apart, nearest = *each;
  }
  char *list = words_joined(&names, ", ");
  if (nearest)
    setting_fail(reader, node, "unknown %s '%s'; did you mean '%s'?", what, name, nearest);
  else
    setting_fail(reader, node, "unknown %s '%s'; here there can be: %s", what, name, *list ? list : "none");
  free(list);
  words_free(&names);
}

static const char *name_of(const struct node *node) { return node->key ? node->key : "this"; }

// -1 if it is not there.
static int place_among(const char *word, const char *words) {
  int place = 0;
  for (const char *in = words; *in; in += strcspn(in, " "), in += *in == ' ', place++)
    if (strcspn(in, " ") == strlen(word) && text_starts_with(in, word)) return place;
  return -1;
}

const struct node *setting_map(struct reader *reader, const struct node *node, const char *keys) {
  if (!node || reader->failed) return NULL;
  if (node->kind != NODE_MAP)
    return setting_fail(reader, node, "%s takes lines of the form 'name: value'%s%s%s", name_of(node),
                        node->kind == NODE_LIST ? ", without dashes" : ", with a space after the colon",
                        keys ? ", from: " : "", keys ? keys : "");
  LIST_EACH (item, node->items) // x- keys are a place for anchors
    if (keys && place_among(item->key, keys) < 0 && !text_starts_with(item->key, "x-"))
      setting_unknown(reader, item, "setting", item->key, keys);
  return reader->failed ? NULL : node;
}

struct nodes setting_list(const struct reader *reader, const struct node *node) {
  if (!node || reader->failed) return (struct nodes){0};
  return node->kind == NODE_LIST ? (struct nodes){node->items.items, node->items.count}
                                 : (struct nodes){node, 1};
}

const char *setting_text(struct reader *reader, const struct node *node) {
  if (!node || reader->failed) return NULL;
  if (node->kind == NODE_TEXT) return node->text;
  if (node->kind == NODE_MAP && node->items.count == 1 && node->items.items->kind == NODE_EMPTY)
    return setting_fail(reader, node, "put a value that begins with a placeholder in quotes: \"{%s}\"",
                        node->items.items->key);
  return setting_fail(reader, node, "%s takes one value, %s", name_of(node),
                      node->kind == NODE_EMPTY  ? "and has none"
                      : node->kind == NODE_LIST ? "not a list"
                                                : "not a map; put one that has ': ' in quotes");
}

void setting_words(struct reader *reader, const struct node *node, struct words *words) {
  struct nodes list = setting_list(reader, node);
  LIST_EACH (item, list) words_add(words, text_copy(setting_text(reader, item)));
}

unsigned setting_choice(struct reader *reader, const struct node *node, const char *choices) {
  const char *text = setting_text(reader, node);
  int place = text ? place_among(text, choices) : 0;
  if (place < 0) setting_unknown(reader, node, node->key ? node->key : "value", text, choices);
  return place < 0 ? 0 : (unsigned)place;
}

bool setting_flag(struct reader *reader, const struct node *node, bool otherwise) {
  static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
  const char *text = setting_text(reader, node);
  for (size_t i = 0; text && i < COUNT_OF(words); i++)
    if (!strcasecmp(text, words[i])) return i % 2;
  if (text) setting_fail(reader, node, "%s is true or false, not '%s'", name_of(node), text);
  return otherwise;
}

struct unit {
  const char *name;
  double size;
};

// `units` ends with one that has no name, which is a plain number's.
static double read_amount(struct reader *reader, const struct node *node, const struct unit *units,
                          const char *form, double otherwise) {
  const char *text = setting_text(reader, node);
  if (!text) return otherwise;
  char *digits = text_copy(text), *out = digits, *end;
  for (const char *in = text; *in; in++)
    if (*in != '_') *out++ = *in;
  *out = '\0';
  double value = strtod(digits, &end);
  const char *unit = end + strspn(end, " ");
  while (*units->name && strcmp(unit, units->name) != 0) units++;
  bool good = end != digits && isfinite(value) && value >= 0 && !strcmp(unit, units->name);
  free(digits);
  if (!good) setting_fail(reader, node, "%s takes %s, not '%s'", name_of(node), form, text);
  return good ? value * units->size : otherwise;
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

const char *setting_path(struct reader *reader, const struct node *node) {
  const char *text = setting_text(reader, node), *home = getenv("HOME");
  if (!text) return NULL;
  char *path = home && text_starts_with(text, "~/") ? text_format("%s%s", home, text + 1)
               : !strcmp(text, ".")
                   ? text_copy(reader->folder)
                   : text_path_in(reader->folder,
                                  text + (text_starts_with(text, "./") ? 1 + strspn(text + 1, "/") : 0));
  if (!*text || access(path, F_OK))
    setting_fail(reader, node, "cannot find '%s': %s; paths are relative to %s", text,
                 strerror(*text ? errno : ENOENT), reader->folder);
  const char *kept = reader->failed ? NULL : table_text(reader->texts, path);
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
  return groups ? text
                : setting_fail(reader, node, "put the number in %s in brackets, as in 'took ([0-9.]+)'",
                               name_of(node));
}
