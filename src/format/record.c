#include "format/record.h"

#include <string.h>

enum { STRING_MAX_BYTES = 3800 };
_Static_assert(sizeof(struct record_head) == RECORD_WORD, "the head is stored with one write");
_Static_assert((STRING_MAX_BYTES + 1) * DESCRIPTION_MAX_STRINGS + (STACK_MAX_DEPTH + 4) * RECORD_WORD <=
                   RECORD_MAX_BYTES,
               "every description fits in a record");

size_t description_size(const struct description *description) {
  size_t size = RECORD_WORD * (1 + description->number_count);
  for (size_t i = 0; i < description->string_count; i++)
    size += strnlen(description->strings[i], STRING_MAX_BYTES) + 1;
  return (size + RECORD_WORD - 1) / RECORD_WORD * RECORD_WORD;
}

struct record_head description_encode(const struct description *description, void *record) {
  size_t size = description_size(description);
  char *at = (char *)record + RECORD_WORD;
  memset(at, 0, size - RECORD_WORD);
  if (description->number_count) memcpy(at, description->numbers, RECORD_WORD * description->number_count);
  at += RECORD_WORD * description->number_count;
  for (size_t i = 0; i < description->string_count; i++) {
    size_t length = strnlen(description->strings[i], STRING_MAX_BYTES);
    memcpy(at, description->strings[i], length);
    at += length + 1;
  }
  return (struct record_head){.type = (uint8_t)description->type,
                              .words = (uint16_t)(size / RECORD_WORD),
                              .result = (uint16_t)description->number_count};
}

bool description_decode(const struct record_head *record, struct description *description) {
  if (record->result >= record->words) return false;
  *description = (struct description){
      .type = record->type, .number_count = record->result, .numbers = (const uint64_t *)(record + 1)};
  const char *at = (const char *)(description->numbers + description->number_count);
  const char *end = (const char *)(record + record->words);
  if (at < end && end[-1] != '\0') return false;
  for (size_t i = 0; i < DESCRIPTION_MAX_STRINGS; i++) {
    description->strings[i] = at < end ? at : "";
    if (at < end) {
      at += strlen(at) + 1;
      description->string_count++;
    }
  }
  return true;
}
