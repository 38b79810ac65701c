#include "inject/kernels/ptx/scopes.h"

#include "base/invariant.h"

#include <stdlib.h>

static uint32_t as_name(const void *value) { return (uint32_t)(uintptr_t)value; }

static void *as_value(uint32_t name) { return (void *)(uintptr_t)name; }

static uint32_t add_name(struct unit *unit, struct name name) {
  *LIST_ADD(unit->names) = name;
  return (uint32_t)unit->names.count - 1;
}

void scopes_open(struct scopes *scopes) {
  *LIST_ADD(scopes->declarations) = (struct declaration){.slot = NULL};
  scopes->depth++;
}

// Each declaration of the scope gives way to the one that it hid.
void scopes_close(struct scopes *scopes) {
  ASSERT_OR_RETURN(scopes->depth > 0);
  while (true) {
    scopes->declarations.count--;
    struct declaration last = scopes->declarations.items[scopes->declarations.count];
    if (!last.slot) break;
    *last.slot = as_value(unit_name(scopes->unit, last.name)->hidden);
  }
  scopes->depth--;
}

uint32_t scopes_declare(struct scopes *scopes, struct name name, bool is_family) {
  struct table *table = is_family ? &scopes->families : &scopes->singles;
  void **slot = table_slot(table, name.text.text, name.text.length);
  if (*slot && name.space == SPACE_CODE) return as_name(*slot); // a definition after its declaration
  name.hidden = as_name(*slot);
  uint32_t number = add_name(scopes->unit, name);
  *LIST_ADD(scopes->declarations) = (struct declaration){slot, number};
  *slot = as_value(number);
  return number;
}

static struct slice without_last_digits(struct slice word) {
  while (word.length && word.text[word.length - 1] >= '0' && word.text[word.length - 1] <= '9') word.length--;
  return word;
}

// A member has its family's type, and a text and a number of its own.
static uint32_t member_of(struct scopes *scopes, uint32_t family, int64_t index, struct slice text) {
  int64_t key[] = {family, index};
  void **slot = table_slot(&scopes->members, key, sizeof key);
  if (!*slot) {
    struct name member = *unit_name(scopes->unit, family);
    member.text = text;
    *slot = as_value(add_name(scopes->unit, member));
  }
  return as_name(*slot);
}

uint32_t scopes_find(struct scopes *scopes, struct slice word) {
  word = slice_stem(word); // an element of a vector stands for the vector
  uint32_t single = as_name(table_get(&scopes->singles, word.text, word.length));
  struct slice prefix = without_last_digits(word);
  if (prefix.length == word.length) return single;

  // Where both a single name and a family fit, the one that was declared later hides the other.
  uint32_t family = as_name(table_get(&scopes->families, prefix.text, prefix.length));
  int64_t index;
  if (family <= single || !slice_number(slice_between(slice_end(prefix), slice_end(word)), &index))
    return single;
  return member_of(scopes, family, index, word);
}

void scopes_free(struct scopes *scopes) {
  table_free(&scopes->singles, NULL);
  table_free(&scopes->families, NULL);
  table_free(&scopes->members, NULL);
  free(scopes->declarations.items);
}
