#include "format/description.h"

#include <string.h>

enum { STRING_MAX_BYTES = 3800 };
_Static_assert(sizeof(struct record_head) == RECORD_WORD, "the head is stored with one write");
_Static_assert((STRING_MAX_BYTES + 1) * DESCRIPTION_MAX_STRINGS + (STACK_MAX_DEPTH + 4) * RECORD_WORD <=
                   RECORD_MAX_BYTES,
               "every description fits in a record");

static const struct layout {
  size_t struct_bytes, number_bytes;
  bool has_list;
} layouts[256] = {
#define TEXTS_FROM(member) TEXTS_FROM_, member
#define NUMBER_LIST(member) NUMBER_LIST_, member
#define NOTHING NOTHING_, none
#define TEXTS_FROM_(tag, member) offsetof(struct tag, member), false
#define NUMBER_LIST_(tag, member) offsetof(struct tag, member), true
#define NOTHING_(tag, member) sizeof(struct tag), false
#define TAIL(tag, form, member) form(tag, member)
#define ROW(type, tag, name, least, ...) [DESCRIBE_##type] = {sizeof(struct tag), TAIL(tag, __VA_ARGS__)},
    EACH_DESCRIPTION(ROW)};

static struct description expand(const struct description *description, struct number_list *list) {
  if (description->number_count != SIZE_MAX) return *description;
  const struct layout *layout = &layouts[description->type];
  struct description plain = {description->type, layout->number_bytes / RECORD_WORD,
                              .numbers = description->numbers};
  const char *tail = (const char *)plain.numbers + layout->number_bytes;
  if (layout->has_list)
    *list = *(const struct number_list *)tail;
  else
    plain.string_count = (layout->struct_bytes - layout->number_bytes) / sizeof(char *);
  for (size_t i = 0; i < plain.string_count; i++)
    plain.strings[i] = ((const char *const *)tail)[i] ? ((const char *const *)tail)[i] : "";
  return plain;
}

size_t description_size(const struct description *description) {
  struct number_list list = {0};
  struct description plain = expand(description, &list);
  description = &plain;
  size_t size = RECORD_WORD * (1 + description->number_count + list.count);
  for (size_t i = 0; i < description->string_count; i++)
    size += strnlen(description->strings[i], STRING_MAX_BYTES) + 1;
  return (size + RECORD_WORD - 1) / RECORD_WORD * RECORD_WORD;
}

struct record_head description_encode(const struct description *description, void *record) {
  size_t size = description_size(description);
  struct number_list list = {0};
  struct description plain = expand(description, &list);
  description = &plain;
  char *at = (char *)record + RECORD_WORD;
  memset(at, 0, size - RECORD_WORD);
  if (description->number_count) memcpy(at, description->numbers, RECORD_WORD * description->number_count);
  at += RECORD_WORD * description->number_count;
  if (list.count) memcpy(at, list.items, list.count * RECORD_WORD);
  for (size_t i = 0; i < description->string_count; i++) {
    size_t length = strnlen(description->strings[i], STRING_MAX_BYTES);
    memcpy(at, description->strings[i], length);
    at += length + 1;
  }
  return (struct record_head){.type = (uint8_t)description->type,
                              .words = (uint16_t)(size / RECORD_WORD),
                              .result = (uint16_t)(description->number_count + list.count)};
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
