// Line numbers and addresses only give an order. Findings are paired in rounds, the strictest first, so that
// an edit may change any one of what else describes them.
#include "analyse/compare/matching.h"

#include "analyse/findings/identity.h"
#include "analyse/symbols/names.h"
#include "base/json/fields.h"
#include "base/memory.h"
#include "base/table.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

enum { FUNCTION = 1, FILE_NAME = 2, SOURCE = 4, SIZE = 8, IF_NO_SOURCE = 16 };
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
  struct entry *match, *next; // the latter, among the unmatched with the same traits
};
typedef LIST(struct entry) entry_list;

// Without its spaces, or a comment at its end.
static char *essence(const char *line) {
  char *text = text_copy(line), *out = text;
  for (const char *in = line; *in && !text_starts_with(in, "//") && !text_starts_with(in, "/*"); in++)
    if (!isspace((unsigned char)*in)) *out++ = *in;
  *out = '\0';
  return text;
}

// Lambdas are numbered by their place among their neighbours.
static char *function_of(const json_t *location) {
  char *name = names_bare(field_text(location, "function"));
  for (char *mark = name; (mark = strchr(mark, '#'));) {
    mark++;
    const char *rest = mark + strspn(mark, "0123456789");
    memmove(mark, rest, strlen(rest) + 1);
  }
  return name;
}

static struct entry entry_of(const json_t *finding, size_t index) {
  const json_t *at = json_object_get(finding, "location");
  uint64_t count = field_count(finding, "count");
  if (json_object_get(finding, "remedies")) { // it is about start-up
    const char *cause =
        *field_text(finding, "symbol") ? field_text(finding, "symbol") : field_text(finding, "status");
    return (struct entry){(long)index, finding,
                          *cause ? text_copy(cause) : identity_of_message(field_text(finding, "message")),
                          text_copy(""), .file = ""};
  }
  bool has_file = *field_text(at, "file");
  return (struct entry){(long)index,
                        finding,
                        function_of(at),
                        essence(field_text(finding, "source")),
                        text_file_name(field_text(at, has_file ? "file" : "module")),
                        count ? field_count(finding, "bytes") / count : 0,
                        .position = field_count(at, has_file ? "line" : "offset")};
}

static int by_position(const void *left, const void *right) {
  const struct entry *a = left, *b = right;
  if (a->position != b->position) return a->position < b->position ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

static entry_list entries_of(const json_t *report) {
  entry_list entries = {0};
  FIELD_EACH (finding, report, "findings") *LIST_ADD(entries) = entry_of(finding, finding_index);
  LIST_SORT(entries, by_position);
  return entries;
}

// NULL if the entry takes no part in this round.
static void **slot_of(struct table *table, const struct entry *entry, unsigned traits) {
  if (entry->match || ((traits & SOURCE) && !*entry->source)) return NULL;
  char *key = text_format("%s\n%s\n%s\n%s\n%s\n%llu", field_text(entry->finding, "kind"),
                          field_text(entry->finding, "resource"), traits & FUNCTION ? entry->function : "",
                          traits & FILE_NAME ? entry->file : "", traits & SOURCE ? entry->source : "",
                          traits & SIZE ? (unsigned long long)entry->size : 0);
  void **slot = table_slot(table, key, strlen(key));
  free(key);
  return slot;
}

static void pair(entry_list *earlier, entry_list *later, unsigned traits) {
  struct table waiting = {0};
  for (size_t i = earlier->count; i--;) {
    void **slot = slot_of(&waiting, &earlier->items[i], traits);
    if (slot) earlier->items[i].next = *slot, *slot = &earlier->items[i];
  }
  LIST_EACH (entry, *later) {
    void **slot = slot_of(&waiting, entry, traits);
    struct entry *first = slot ? *slot : NULL;
    if (!first || ((traits & IF_NO_SOURCE) && *entry->source && *first->source)) continue;
    *slot = first->next;
    first->match = entry;
    entry->match = first;
  }
  table_free(&waiting, NULL);
}

static void release(entry_list *entries) {
  LIST_EACH (entry, *entries) {
    free(entry->function);
    free(entry->source);
  }
  free(entries->items);
}

long *matching_find(const json_t *earlier, const json_t *later) {
  entry_list old = entries_of(earlier), new = entries_of(later);
  for (size_t i = 0; i < COUNT_OF(rounds); i++) pair(&old, &new, rounds[i]);
  long *matches = memory_zeroed((new.count + 1) * sizeof *matches);
  LIST_EACH (entry, new) matches[entry->index] = entry->match ? entry->match->index : -1;
  release(&old);
  release(&new);
  return matches;
}
