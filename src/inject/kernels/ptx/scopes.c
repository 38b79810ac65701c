#include "inject/kernels/ptx/scopes.h"

#include <stdlib.h>

static uint32_t number_of(const void *value) { return (uint32_t)(uintptr_t)value; }

void scopes_open(struct scopes *scopes) {
  (void)LIST_ADD(scopes->declared);
  scopes->depth++;
}

void scopes_close(struct scopes *scopes) {
  for (struct declared *last; (last = &scopes->declared.items[--scopes->declared.count])->slot;)
    *last->slot = (void *)(uintptr_t)scopes->unit->names.items[last->name].hidden;
  scopes->depth--;
}

uint32_t scopes_declare(struct scopes *scopes, struct name name, bool is_family) {
  void **slot =
      table_slot(is_family ? &scopes->families : &scopes->by_text, name.text.text, name.text.length);
  if (*slot && name.space == SPACE_CODE) return number_of(*slot); // a definition after its declaration
  uint32_t number = (uint32_t)scopes->unit->names.count;
  name.hidden = number_of(*slot);
  *LIST_ADD(scopes->unit->names) = name;
  *LIST_ADD(scopes->declared) = (struct declared){slot, number};
  *slot = (void *)(uintptr_t)number;
  return number;
}

uint32_t scopes_find(struct scopes *scopes, struct slice word) {
  word = slice_stem(word); // an element of a vector stands for the vector
  struct slice prefix = word;
  while (prefix.length && prefix.text[prefix.length - 1] >= '0' && prefix.text[prefix.length - 1] <= '9')
    prefix.length--;
  uint32_t single = number_of(table_get(&scopes->by_text, word.text, word.length));
  uint32_t family =
      prefix.length < word.length ? number_of(table_get(&scopes->families, prefix.text, prefix.length)) : 0;
  int64_t index;
  if (family <= single ||
      !slice_number((struct slice){word.text + prefix.length, word.length - prefix.length}, &index))
    return single;
  void **slot = table_slot(&scopes->members, (int64_t[]){family, index}, 2 * sizeof index);
  if (!*slot) {
    struct name member = scopes->unit->names.items[family];
    member.text = word;
    *slot = (void *)(uintptr_t)scopes->unit->names.count;
    *LIST_ADD(scopes->unit->names) = member;
  }
  return number_of(*slot);
}

void scopes_free(struct scopes *scopes) {
  table_free(&scopes->by_text, NULL);
  table_free(&scopes->families, NULL);
  table_free(&scopes->members, NULL);
  free(scopes->declared.items);
}
