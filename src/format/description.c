// The recorder links this file, so it allocates nothing.
#include "format/description.h"

#include <string.h>

enum { TEXT_MAX_BYTES = 3800 };

// How a description's struct divides into its parts, which lie in this order.
struct layout {
  size_t least_numbers; // that a record must have
  size_t number_count;
  size_t text_count;
  bool has_list;
};

#define NUMBERS_BEFORE(tag, member) (offsetof(struct tag, member) / RECORD_WORD)
#define TEXTS_FROM(tag, member) ((sizeof(struct tag) - offsetof(struct tag, member)) / sizeof(const char *))
#define LAYOUT_NOTHING(tag, member) .number_count = sizeof(struct tag) / RECORD_WORD
#define LAYOUT_TEXTS(tag, member)                                                                            \
  .number_count = NUMBERS_BEFORE(tag, member), .text_count = TEXTS_FROM(tag, member)
#define LAYOUT_LIST(tag, member) .number_count = NUMBERS_BEFORE(tag, member), .has_list = true
#define LAYOUT(type, tag, name, least, tail, member)                                                         \
  [DESCRIBE_##type] = {.least_numbers = (least), LAYOUT_##tail(tag, member)},
static const struct layout layouts[UINT8_MAX + 1] = {EACH_DESCRIPTION(LAYOUT)};

// No description has both texts and a list, and those who write lists bound them.
#define ASSERT_FITS(type, tag, name, least, tail, member) ASSERT_FITS_##tail(tag, member)
#define ASSERT_FITS_NOTHING(tag, member)
#define ASSERT_FITS_LIST(tag, member)
#define ASSERT_FITS_TEXTS(tag, member)                                                                       \
  _Static_assert(TEXTS_FROM(tag, member) <= DESCRIPTION_MAX_TEXTS, "it has few enough texts");
EACH_DESCRIPTION(ASSERT_FITS)
_Static_assert(RECORD_WORD + sizeof(union any_description) +
                       (size_t)DESCRIPTION_MAX_TEXTS * (TEXT_MAX_BYTES + 1) <=
                   RECORD_MAX_BYTES,
               "every description with texts fits in a record");

bool description_type_is_known(uint8_t type) { return layouts[type].number_count > 0; }

// The member of the description's struct that follows its numbers.
static const void *after_numbers(const struct description *description) {
  return (const uint64_t *)description->fields + layouts[description->type].number_count;
}

static struct number_list list_of(const struct description *description) {
  if (!layouts[description->type].has_list) return (struct number_list){0};
  return *(const struct number_list *)after_numbers(description);
}

static const char *text_of(const struct description *description, size_t index) {
  const char *const *texts = after_numbers(description);
  return texts[index] ? texts[index] : "";
}

size_t description_size(const struct description *description) {
  const struct layout *layout = &layouts[description->type];
  size_t size = RECORD_WORD * (1 + layout->number_count + list_of(description).count);
  for (size_t i = 0; i < layout->text_count; i++)
    size += strnlen(text_of(description, i), TEXT_MAX_BYTES) + 1;
  return (size + RECORD_WORD - 1) / RECORD_WORD * RECORD_WORD;
}

struct record_head description_encode(const struct description *description, void *record) {
  const struct layout *layout = &layouts[description->type];
  struct number_list list = list_of(description);
  size_t size = description_size(description);

  char *out = (char *)record + RECORD_WORD;
  out = mempcpy(out, description->fields, layout->number_count * RECORD_WORD);
  if (list.count) out = mempcpy(out, list.items, list.count * RECORD_WORD);
  // This ends each text, and pads the last.
  if (layout->text_count) memset(out, 0, (size_t)((char *)record + size - out));
  for (size_t i = 0; i < layout->text_count; i++) {
    const char *text = text_of(description, i);
    size_t length = strnlen(text, TEXT_MAX_BYTES);
    memcpy(out, text, length);
    out += length + 1;
  }
  return (struct record_head){.type = (uint8_t)description->type,
                              .words = (uint16_t)(size / RECORD_WORD),
                              .number_count = (uint16_t)(layout->number_count + list.count)};
}

struct record_span description_to_record(const struct description *description,
                                         struct record_buffer *buffer) {
  struct record_head *head = buffer->words;
  *head = description_encode(description, head);
  return (struct record_span){head, record_bytes(head)};
}

bool description_split(const struct record_head *record, struct description_parts *parts) {
  if (record->number_count >= record->words) return false;
  parts->numbers = (struct number_list){(const uint64_t *)(record + 1), record->number_count};
  const char *text = (const char *)(parts->numbers.items + parts->numbers.count);
  const char *end = (const char *)(record + record->words);
  if (text < end && end[-1] != '\0') return false;
  for (size_t i = 0; i < DESCRIPTION_MAX_TEXTS; i++) {
    if (text == end) {
      parts->texts[i] = "";
      continue;
    }
    parts->texts[i] = text;
    text += strlen(text) + 1;
  }
  return true;
}

bool description_decode(const struct record_head *record, union any_description *description) {
  const struct layout *layout = &layouts[record->type];
  struct description_parts parts;
  if (!description_split(record, &parts) || parts.numbers.count < layout->least_numbers) return false;

  // A record may be shorter than its struct if it is older, and longer if it is newer.
  size_t known = parts.numbers.count < layout->number_count ? parts.numbers.count : layout->number_count;
  memset(description, 0, layout->number_count * RECORD_WORD);
  memcpy(description, parts.numbers.items, known * RECORD_WORD);

  void *tail = (char *)description + layout->number_count * RECORD_WORD;
  memcpy(tail, parts.texts, layout->text_count * sizeof *parts.texts);
  if (layout->has_list) {
    struct number_list list = {parts.numbers.items + known, parts.numbers.count - known};
    memcpy(tail, &list, sizeof list);
  }
  return true;
}
