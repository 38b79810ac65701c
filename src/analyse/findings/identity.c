#include "analyse/findings/identity.h"

#include "analyse/symbols/names.h"
#include "base/order.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A finding while it is being numbered among those with the same hash.
struct entry {
  uint64_t hash;
  uint64_t position; // its line, or its offset if it has no line
  size_t index;      // in the list of findings
};

// Any word with a slash or a digit in it is dropped, with the space after it.
char *identity_of_message(const char *message) {
  char *form = memory_zeroed(strlen(message) + 1);
  char *out = form;
  const char *word = message;
  while (*word) {
    size_t length = strcspn(word, " ");
    if (word[length]) length++;
    bool may_vary = strcspn(word, "/0123456789") < length;
    if (!may_vary) out = mempcpy(out, word, length);
    word += length;
  }
  return form;
}

// A finding about start-up is known by what is missing, wherever that came to light.
static char *cause_of(const struct finding *finding) {
  LIST_EACH (field, finding->advice.fields)
    if (!strcmp(field->name, "symbol") || !strcmp(field->name, "status")) return text_copy(field->text);
  return identity_of_message(finding->message);
}

static char *function_and_file(const struct frame *at) {
  if (!at) return text_copy("");
  char *text = at->function ? names_bare(at->function) : text_copy("");
  text_append(&text, "\n%s", text_file_name(text_or(at->file, at->address->module->path)));
  return text;
}

// Hashes what stays the same when a finding's line moves. Stored fingerprints depend on this text.
static struct entry entry_for(const struct finding *finding, size_t index) {
  const struct frame *at = finding->location;
  char *subject = finding->explain ? function_and_file(at) : cause_of(finding);
  char *text = text_format("%s\n%s\n%s", kind_name(finding->kind), text_or(finding->resource, ""), subject);
  struct entry entry = {.hash = XXH64(text, strlen(text), 0), .index = index};
  if (at) entry.position = at->file ? at->line : at->address->offset;
  free(text);
  free(subject);
  return entry;
}

static int in_order(const void *left, const void *right) {
  const struct entry *a = left;
  const struct entry *b = right;
  if (a->hash != b->hash) return order_ascending(a->hash, b->hash);
  if (a->position != b->position) return order_ascending(a->position, b->position);
  return order_ascending(a->index, b->index);
}

struct fingerprint *identity_fingerprints(const struct findings *findings) {
  LIST(struct entry) entries = {0};
  LIST_EACH (finding, findings->all)
    *LIST_ADD(entries) = entry_for(*finding, (size_t)(finding - findings->all.items));
  LIST_SORT(entries, in_order);
  struct fingerprint *fingerprints = memory_zeroed((entries.count + 1) * sizeof *fingerprints);
  unsigned number = 0;
  LIST_EACH (entry, entries) {
    bool repeats_hash = entry > entries.items && entry[-1].hash == entry->hash;
    if (!repeats_hash) number = 0;
    number++;
    snprintf(fingerprints[entry->index].text, sizeof fingerprints->text, "%016llx:%u",
             (unsigned long long)entry->hash, number);
  }
  free(entries.items);
  return fingerprints;
}
