#include "tools/validate/plan/yaml_file.h"

#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { LARGEST_FILE = 1000 * 1000, DEEPEST = 32, MOST_NODES = 200000, MOST_ANCHORS = 1000, MOST_KEYS = 5000 };

// The state of turning one libyaml document into nodes. `nodes` counts them, as aliases can multiply a small
// file.
struct conversion {
  const char *path;
  yaml_document_t document;
  size_t nodes;
  struct error *error;
};

static const struct node *find_key(const struct node *map, const char *key) {
  LIST_EACH (item, map->items)
    if (item->key && !strcmp(item->key, key)) return item;
  return NULL;
}

const struct node *node_get(const struct node *map, const char *key) {
  if (!map) return NULL;
  const struct node *item = find_key(map, key);
  if (!item || item->kind == NODE_EMPTY) return NULL;
  return item;
}

static bool is_null(const yaml_node_t *scalar) {
  const char *text = (const char *)scalar->data.scalar.value;
  return scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
         (!*text || !strcmp(text, "~") || !strcmp(text, "null"));
}

// Moves into `map` the keys of `from`, which is a map or a list of maps. The map's own keys, and those of
// earlier merges, prevail. False if `from` has anything but maps. libyaml leaves "<<" to its callers.
static bool merge(struct node *map, struct node *from) {
  bool good = from->kind == NODE_MAP || from->kind == NODE_LIST;
  LIST_EACH (item, from->items)
    if (!item->key) {
      good &= merge(map, item);
    } else if (map->items.count <= MOST_KEYS && !find_key(map, item->key)) {
      *LIST_ADD(map->items) = *item;
      *item = (struct node){0};
    }
  return good;
}

static bool convert(struct conversion *conversion, int index, unsigned depth, struct node *node);

// Converts one key and its value. The value of a "<<" goes to `merged`, and any other to `map`.
static bool convert_pair(struct conversion *conversion, const yaml_node_pair_t *pair, unsigned depth,
                         struct node *map, struct node *merged) {
  const yaml_node_t *key = yaml_document_get_node(&conversion->document, pair->key);
  unsigned line = (unsigned)key->start_mark.line + 1;
  if (key->type != YAML_SCALAR_NODE)
    return error_set(conversion->error, "%s:%u: put a value that begins with { or [ in quotes",
                     conversion->path, line);
  const char *name = (const char *)key->data.scalar.value;
  const struct node *earlier = find_key(map, name);
  if (earlier)
    return error_set(conversion->error, "%s:%u: '%s' is on line %u already; rename or remove one",
                     conversion->path, line, name, earlier->line);

  bool is_merge = !strcmp(name, "<<");
  struct node *parent = is_merge ? merged : map;
  struct node *item = LIST_ADD(parent->items);
  bool good = convert(conversion, pair->value, depth + 1, item);
  item->line = line;
  if (!is_merge) item->key = text_copy(name);
  return good;
}

static bool convert_map(struct conversion *conversion, const yaml_node_t *from, unsigned depth,
                        struct node *map) {
  struct node merged = {.kind = NODE_LIST};
  bool good = true;
  const yaml_node_pair_t *end = from->data.mapping.pairs.top;
  for (const yaml_node_pair_t *pair = from->data.mapping.pairs.start; good && pair < end; pair++) {
    if (map->items.count > MOST_KEYS) break;
    good = convert_pair(conversion, pair, depth, map, &merged);
  }
  if (good && !merge(map, &merged))
    good = error_set(conversion->error, "%s:%u: << takes a map, as in <<: *defaults", conversion->path,
                     merged.items.items->line);
  if (good && map->items.count > MOST_KEYS)
    good = error_set(conversion->error, "%s:%u: the map has over %d keys", conversion->path, map->line,
                     MOST_KEYS);
  node_free(&merged);
  return good;
}

// Converts the libyaml node with this index. An alias is copied wherever it is used, so the depth and the
// count are limited.
static bool convert(struct conversion *conversion, int index, unsigned depth, struct node *node) {
  const yaml_node_t *from = yaml_document_get_node(&conversion->document, index);
  node->line = (unsigned)from->start_mark.line + 1;
  if (depth > DEEPEST || ++conversion->nodes > MOST_NODES)
    return error_set(conversion->error,
                     "%s:%u: it is over %d levels deep or has over %d values; does an alias contain itself?",
                     conversion->path, node->line, DEEPEST, MOST_NODES);
  if (from->type == YAML_SCALAR_NODE) {
    node->kind = is_null(from) ? NODE_EMPTY : NODE_TEXT;
    node->text = text_copy((const char *)from->data.scalar.value);
    return true;
  }
  if (from->type == YAML_MAPPING_NODE) {
    node->kind = NODE_MAP;
    return convert_map(conversion, from, depth, node);
  }
  node->kind = NODE_LIST;
  for (const yaml_node_item_t *item = from->data.sequence.items.start; item < from->data.sequence.items.top;
       item++)
    if (!convert(conversion, *item, depth + 1, LIST_ADD(node->items))) return false;
  return true;
}

// Guesses from the line what the user must change, since libyaml's messages speak only of its grammar.
static const char *likely_fix(const char *line, size_t column, const char *problem) {
  size_t length = strcspn(line, "\n");
  if (memchr(line, '\t', strspn(line, " \t"))) return "indent with spaces, not tabs";
  if (text_starts_with(line, "```")) return "remove the ``` lines that were pasted with it";
  if (memmem(line, length, "“", strlen("“"))) return "use straight quotes, not curly ones";
  if (strstr(problem, "UTF-8")) return "save the file as UTF-8";
  if (strstr(problem, "escape")) return "use single quotes round a text with backslashes";
  if (strstr(problem, "alias") || (column && column <= length && line[column - 1] == '*'))
    return "put a value that begins with * in quotes";
  static const char *const placeholders[] = {"{build}", "{dataset}", "{out}", "{here}"};
  for (size_t i = 0; i < COUNT_OF(placeholders); i++) {
    const char *at = memmem(line, length, placeholders[i], strlen(placeholders[i]));
    if (at && at > line && at[-1] != '"' && at[-1] != '\'' && (size_t)(at - line) <= column)
      return "put a value with a placeholder in quotes, as in \"{build}/app\"";
  }
  if (strstr(problem, "mapping values"))
    return "check the indentation, and put a value that has ': ' in quotes";
  return "check the indentation, and that each quote and bracket is closed";
}

// Finds the line at which the parser failed, and its number from 0. For a fault in the encoding, libyaml
// gives a byte offset and no line.
static const char *find_failed_line(const yaml_parser_t *parser, const char *text, size_t *number) {
  const char *line = text;
  for (*number = 0;; *number += 1) {
    const char *end = strchr(line, '\n');
    if (!end || !end[1]) return line;
    if (parser->error == YAML_READER_ERROR) {
      if ((size_t)(end - text) >= parser->problem_offset) return line;
    } else if (*number == parser->problem_mark.line) {
      return line;
    }
    line = end + 1;
  }
}

// Sets the error to libyaml's complaint with its line and a likely fix, and returns false.
static bool explain_syntax_error(const yaml_parser_t *parser, const char *path, const char *text,
                                 struct error *error) {
  const char *problem = parser->problem ? parser->problem : "out of memory";
  size_t number;
  const char *line = find_failed_line(parser, text, &number);
  char *context = text_copy("");
  if (parser->context && parser->context_mark.line != number)
    text_append(&context, " (%s from line %zu)", parser->context, parser->context_mark.line + 1);
  error_set(error, "%s:%zu: %s%s; %s", path, number + 1, problem, context,
            likely_fix(line, parser->problem_mark.column, problem));
  free(context);
  return false;
}

static void begin_parsing(yaml_parser_t *parser, const char *text) {
  if (!yaml_parser_initialize(parser)) memory_exhausted();
  yaml_parser_set_input_string(parser, (const unsigned char *)text, strlen(text));
}

// Refuses a file that libyaml would take too long to load: its time grows with the square of the depth and of
// the number of anchors. A syntax error is left for the loading to report.
static bool is_quick_to_load(const char *path, const char *text, struct error *error) {
  yaml_parser_t parser;
  begin_parsing(&parser, text);
  int depth = 0;
  int anchors = 0;
  bool good = true;
  yaml_token_t token;
  while (good && yaml_parser_scan(&parser, &token) && token.type != YAML_NO_TOKEN) {
    switch (token.type) {
    case YAML_FLOW_SEQUENCE_START_TOKEN:
    case YAML_FLOW_MAPPING_START_TOKEN: depth++; break;
    case YAML_FLOW_SEQUENCE_END_TOKEN:
    case YAML_FLOW_MAPPING_END_TOKEN:
      if (depth) depth--;
      break;
    case YAML_ANCHOR_TOKEN: anchors++; break;
    default: break;
    }
    if (depth > DEEPEST + 1 || anchors > MOST_ANCHORS)
      good = error_set(error, "%s:%zu: it is over %d levels deep or has over %d anchors", path,
                       token.start_mark.line + 1, DEEPEST, MOST_ANCHORS);
    yaml_token_delete(&token);
  }
  yaml_parser_delete(&parser);
  return good;
}

// Converts the file's first document. Later ones must be empty, as they are after a trailing "---".
static bool load(yaml_parser_t *parser, const char *path, const char *text, struct node *root,
                 struct error *error) {
  enum { ROOT_INDEX = 1 }; // as libyaml numbers nodes
  for (bool is_first = true;; is_first = false) {
    struct conversion conversion = {.path = path, .error = error};
    if (!yaml_parser_load(parser, &conversion.document))
      return explain_syntax_error(parser, path, text, error);
    const yaml_node_t *top = yaml_document_get_root_node(&conversion.document);
    bool is_at_end = !top;
    bool good = true;
    if (top && is_first)
      good = convert(&conversion, ROOT_INDEX, 0, root);
    else if (top && !(top->type == YAML_SCALAR_NODE && is_null(top)))
      good = error_set(error, "%s:%zu: a second document begins; remove the --- before it", path,
                       top->start_mark.line + 1);
    yaml_document_delete(&conversion.document);
    if (!good || is_at_end) return good;
  }
}

// Text that is pasted from a web page has no-break spaces, which YAML takes for letters. Those in the
// indentation and after a line's key become spaces. Those in a value are the user's own.
static void mend_no_break_spaces(char *text) {
  static const char no_break_space[] = "\xC2\xA0";
  enum { IN_INDENTATION, IN_KEY, AFTER_KEY, IN_VALUE } part = IN_INDENTATION;
  char *out = text;
  for (const char *in = text; *in; in++) {
    char next = *in;
    if ((part == IN_INDENTATION || part == AFTER_KEY) && text_starts_with(in, no_break_space)) {
      next = ' ';
      in++;
    }
    *out++ = next;
    bool is_in_name = isalnum((unsigned char)next) || strchr("_-.", next);
    if (next == '\n')
      part = IN_INDENTATION;
    else if (part == IN_INDENTATION && next != ' ' && next != '-')
      part = is_in_name ? IN_KEY : IN_VALUE;
    else if (part == IN_KEY && !is_in_name)
      part = next == ':' ? AFTER_KEY : IN_VALUE;
    else if (part == AFTER_KEY && next != ' ')
      part = IN_VALUE;
  }
  *out = '\0';
}

bool yaml_file_read(const char *path, struct node *root, struct error *error) {
  *root = (struct node){.line = 1};
  char *text = text_file_read(path, LARGEST_FILE, error);
  if (!text) return false;
  mend_no_break_spaces(text);
  yaml_parser_t parser;
  begin_parsing(&parser, text);
  bool good = is_quick_to_load(path, text, error) && load(&parser, path, text, root, error);
  yaml_parser_delete(&parser);
  free(text);
  return good;
}

uint64_t text_digest(const char *text, uint64_t seed) {
  if (!text) return XXH64("", 0, seed);
  return XXH64(text, strlen(text) + 1, seed);
}

uint64_t node_digest(const struct node *node, uint64_t seed) {
  if (!node) return seed;
  seed = text_digest(node->key, seed + node->items.count);
  seed = text_digest(node->text, seed);
  LIST_EACH (item, node->items) seed = node_digest(item, seed);
  return seed;
}

void node_free(struct node *node) {
  LIST_EACH (item, node->items) node_free(item);
  free(node->items.items);
  free(node->key);
  free(node->text);
}
