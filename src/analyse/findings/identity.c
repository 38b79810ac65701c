#include "analyse/findings/identity.h"

#include "analyse/symbols/names.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct entry {
  uint64_t hash, position;
  size_t index;
};

char *identity_of_message(const char *message) {
  char *form = text_copy(message), *out = form;
  for (const char *in = form; *in;) {
    size_t length = strcspn(in, " ") + (in[strcspn(in, " ")] == ' ');
    if (strcspn(in, "/0123456789") >= length) out = (char *)memmove(out, in, length) + length;
    in += length;
  }
  *out = '\0';
  return form;
}

// A finding about start-up is known by what is missing, wherever that came to light.
static char *cause_of(const struct finding *finding) {
  LIST_EACH (field, finding->advice.fields)
    if (!strcmp(field->name, "symbol") || !strcmp(field->name, "status")) return text_copy(field->text);
  return identity_of_message(finding->message);
}

static char *place_of(const struct frame *at) {
  if (!at) return text_copy("");
  char *function = at->function ? names_bare(at->function) : NULL;
  char *place = text_format("%s\n%s", function ? function : "",
                            text_file_name(at->file ? at->file : at->address->module->path));
  free(function);
  return place;
}

static struct entry entry_for(const struct finding *finding, size_t index) {
  const struct frame *at = finding->location;
  char *subject = finding->explain ? place_of(at) : cause_of(finding);
  char *text = text_format("%s\n%s\n%s", kind_name(finding->kind), finding->resource ? finding->resource : "",
                           subject);
  struct entry entry = {XXH64(text, strlen(text), 0),
                        !at        ? 0
                        : at->file ? at->line
                                   : at->address->offset,
                        index};
  free(text);
  free(subject);
  return entry;
}

static int in_order(const void *left, const void *right) {
  const struct entry *a = left, *b = right;
  if (a->hash != b->hash) return a->hash < b->hash ? -1 : 1;
  if (a->position != b->position) return a->position < b->position ? -1 : 1;
  return (a->index > b->index) - (a->index < b->index);
}

struct fingerprint *identity_fingerprints(const struct findings *findings) {
  LIST(struct entry) entries = {0};
  LIST_EACH (finding, findings->all)
    *LIST_ADD(entries) = entry_for(*finding, (size_t)(finding - findings->all.items));
  LIST_SORT(entries, in_order);
  struct fingerprint *fingerprints = memory_zeroed((entries.count + 1) * sizeof *fingerprints);
  unsigned number = 0;
  LIST_EACH (entry, entries) {
    number = entry > entries.items && entry[-1].hash == entry->hash ? number + 1 : 1;
    snprintf(fingerprints[entry->index].text, sizeof fingerprints->text, "%016llx:%u",
             (unsigned long long)entry->hash, number);
  }
  free(entries.items);
  return fingerprints;
}
