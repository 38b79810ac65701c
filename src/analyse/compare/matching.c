// Findings are paired in rounds, the strictest first. Each later round ignores one trait, so an edit may
// change any one of them. Line numbers and addresses are never compared: they only order findings that are
// alike.
#include "analyse/compare/matching.h"

#include "analyse/findings/identity.h"
#include "analyse/symbols/names.h"
#include "base/json/fields.h"
#include "base/memory.h"
#include "base/order.h"
#include "base/table.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

// What a round compares, besides the kind and the resource.
enum {
  FUNCTION = 1,
  FILE_NAME = 2,
  SOURCE = 4,        // the text of the line
  SIZE = 8,          // the mean size of an occurrence
  IF_NO_SOURCE = 16, // the round applies only if one side has no text for the line
};
static const unsigned rounds[] = {
    FUNCTION | FILE_NAME | SOURCE | SIZE,
    FUNCTION | FILE_NAME | SOURCE, // the size changed
    FILE_NAME | SOURCE | SIZE,     // the function was renamed, or the line moved to another
    FUNCTION | SOURCE | SIZE,      // the file was renamed
    FUNCTION | FILE_NAME | SIZE,   // the line was edited
    FUNCTION | FILE_NAME | IF_NO_SOURCE,
};

struct entry {
  long index;
  const json_t *finding;
  char *function, *source;
  const char *file;
  uint64_t size, position;
  struct entry *match; // in the other report
  struct entry *next;  // among the unmatched entries with the same traits
};
typedef LIST(struct entry) entry_list;

// Returns a line of source without its spaces, and without a comment at its end.
static char *code_of_line(const char *line) {
  char *text = text_copy(line);
  char *out = text;
  for (const char *in = line; *in && !text_starts_with(in, "//") && !text_starts_with(in, "/*"); in++)
    if (!isspace((unsigned char)*in)) *out++ = *in;
  *out = '\0';
  return text;
}

// Returns the function's name without the numbers of lambdas, which change when a neighbour is added.
static char *function_of(const json_t *location) {
  char *name = names_bare(field_text(location, "function"));
  for (char *mark = strchr(name, '#'); mark; mark = strchr(mark, '#')) {
    mark++;
    const char *rest = mark + strspn(mark, "0123456789");
    memmove(mark, rest, strlen(rest) + 1);
  }
  return name;
}

// A finding about start-up is known by what is missing or failed, wherever that came to light.
static char *cause_of(const json_t *finding) {
  if (*field_text(finding, "symbol")) return text_copy(field_text(finding, "symbol"));
  if (*field_text(finding, "status")) return text_copy(field_text(finding, "status"));
  return identity_of_message(field_text(finding, "message"));
}

static struct entry entry_of(const json_t *finding, size_t index) {
  struct entry entry = {.index = (long)index, .finding = finding};
  bool is_about_start_up = json_object_get(finding, "remedies") != NULL;
  if (is_about_start_up) {
    entry.function = cause_of(finding);
    entry.source = text_copy("");
    entry.file = "";
    return entry;
  }
  const json_t *location = json_object_get(finding, "location");
  entry.function = function_of(location);
  entry.source = code_of_line(field_text(finding, "source"));
  if (*field_text(location, "file")) {
    entry.file = text_file_name(field_text(location, "file"));
    entry.position = field_count(location, "line");
  } else {
    entry.file = text_file_name(field_text(location, "module"));
    entry.position = field_count(location, "offset");
  }
  uint64_t count = field_count(finding, "count");
  if (count) entry.size = field_count(finding, "bytes") / count;
  return entry;
}

static int by_position(const void *left, const void *right) {
  const struct entry *a = left;
  const struct entry *b = right;
  if (a->position != b->position) return order_ascending(a->position, b->position);
  return order_ascending((uint64_t)a->index, (uint64_t)b->index);
}

static entry_list entries_of(const json_t *report) {
  entry_list entries = {0};
  FIELD_EACH (finding, report, "findings") *LIST_ADD(entries) = entry_of(finding, finding_index);
  LIST_SORT(entries, by_position);
  return entries;
}

// Returns the slot that all entries with these traits share, or NULL if the entry takes no part in the round.
static void **slot_of(struct table *table, const struct entry *entry, unsigned traits) {
  if (entry->match || ((traits & SOURCE) && !*entry->source)) return NULL;
  char *key =
      text_format("%s\n%s", field_text(entry->finding, "kind"), field_text(entry->finding, "resource"));
  if (traits & FUNCTION) text_append(&key, "\n%s", entry->function);
  if (traits & FILE_NAME) text_append(&key, "\n%s", entry->file);
  if (traits & SOURCE) text_append(&key, "\n%s", entry->source);
  if (traits & SIZE) text_append(&key, "\n%llu", (unsigned long long)entry->size);
  void **slot = table_slot(table, key, strlen(key));
  free(key);
  return slot;
}

// One round. The earlier entries wait in a queue for each key, and each later one takes the first of its
// queue.
static void pair(entry_list *earlier, entry_list *later, unsigned traits) {
  struct table waiting = {0};
  for (size_t i = earlier->count; i > 0; i--) {
    struct entry *entry = &earlier->items[i - 1];
    void **slot = slot_of(&waiting, entry, traits);
    if (!slot) continue;
    entry->next = *slot;
    *slot = entry;
  }
  LIST_EACH (entry, *later) {
    void **slot = slot_of(&waiting, entry, traits);
    if (!slot || !*slot) continue;
    struct entry *first = *slot;
    if ((traits & IF_NO_SOURCE) && *entry->source && *first->source) continue;
    *slot = first->next;
    first->match = entry;
    entry->match = first;
  }
  table_free(&waiting, NULL);
}

static void free_entries(entry_list *entries) {
  LIST_EACH (entry, *entries) {
    free(entry->function);
    free(entry->source);
  }
  free(entries->items);
}

long *matching_find(const json_t *earlier, const json_t *later) {
  entry_list old = entries_of(earlier);
  entry_list new = entries_of(later);
  for (size_t i = 0; i < COUNT_OF(rounds); i++) pair(&old, &new, rounds[i]);
  long *matches = memory_zeroed((new.count + 1) * sizeof *matches);
  LIST_EACH (entry, new) matches[entry->index] = entry->match ? entry->match->index : -1;
  free_entries(&old);
  free_entries(&new);
  return matches;
}
