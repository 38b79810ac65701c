#include "tools/doctor/log_lines.h"

#include "base/memory.h"
#include "base/text_stream.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_LIMIT = 1 << 16, ESCAPE = 033 };

struct reader {
  void (*visit)(const struct log_line *line, void *context);
  void *context;
  struct log_line line;
  unsigned char previous;
  bool in_colour;
  char text[LINE_LIMIT + 1];
};

static void emit(struct reader *reader, size_t length) {
  while (length && reader->text[length - 1] == ' ') length--;
  reader->text[length] = '\0';
  reader->line.length = length;
  if (length) reader->visit(&reader->line, reader->context);
}

// Gives the length of what is kept: the last entry, which may go on.
static size_t make_room(struct reader *reader) {
  size_t cut = LINE_LIMIT - strlen(LOG_ENTRY_MARK);
  while (cut > LINE_LIMIT / 2 && memcmp(reader->text + cut, LOG_ENTRY_MARK, strlen(LOG_ENTRY_MARK)) != 0)
    cut--;
  cut = (cut > LINE_LIMIT / 2 ? cut : LINE_LIMIT - strlen(LOG_ENTRY_MARK)) - LOG_TIME_LENGTH;
  char first = reader->text[cut];
  emit(reader, cut);
  reader->text[cut] = first;
  memmove(reader->text, reader->text + cut, LINE_LIMIT - cut);
  return LINE_LIMIT - cut;
}

static size_t add_space(char *text, size_t length) {
  if (length && text[length - 1] != ' ') text[length++] = ' ';
  return length;
}

// `byte` may complete an odd space or an invisible mark, whose other bytes are in the line already.
static size_t add_high_byte(char *text, size_t length, unsigned char byte) {
  unsigned char last = length ? (unsigned char)text[length - 1] : 0;
  if (byte == 0xA0 && last == 0xC2) return add_space(text, length - 1);
  if (length >= 2 && !memcmp(text + length - 2, "\xE2\x80", 2) && (byte <= 0x8F || byte == 0xAF))
    return byte >= 0x8B && byte <= 0x8F ? length - 2 : add_space(text, length - 2);
  if (length >= 2 && !memcmp(text + length - 2, "\xEF\xBB", 2) && byte == 0xBF) return length - 2;
  text[length] = (char)byte;
  return length + 1;
}

static size_t add_control(struct reader *reader, size_t length, unsigned char byte, unsigned char previous) {
  reader->in_colour = byte == ESCAPE;
  reader->line.in_binary |= !byte; // a log that was rotated, or outlived a crash, has runs of these
  if (byte != '\n' && byte != '\r') return byte == '\t' ? add_space(reader->text, length) : length;
  emit(reader, length);
  reader->line.number += byte == '\r' || previous != '\r';
  return 0;
}

// Nearly all of a log is plain ASCII, which this copies without a branch for each space. Gives how much it
// took.
static size_t take_plain(char *text, size_t *length, const char *bytes, size_t count) {
  size_t taken = 0, end = *length;
  if (count > LINE_LIMIT - end) count = LINE_LIMIT - end;
  for (bool after_space = !end || text[end - 1] == ' '; taken < count; taken++) {
    signed char byte = (signed char)bytes[taken];
    if (byte < ' ' || byte == '\\') break;
    text[end] = (char)byte;
    end += !(after_space & (byte == ' '));
    after_space = byte == ' ';
  }
  *length = end;
  return taken;
}

static void take(struct reader *reader, const char *bytes, size_t count, size_t *kept) {
  char *text = reader->text;
  size_t length = *kept;
  unsigned char previous = reader->previous;
  for (size_t i = 0; i < count; previous = bytes[i] ? (unsigned char)bytes[i] : previous, i++) {
    size_t plain =
        reader->in_colour || previous == '\\' ? 0 : take_plain(text, &length, bytes + i, count - i);
    if (plain) previous = (unsigned char)bytes[(i += plain) - 1];
    if (i == count) break;
    unsigned char byte = (unsigned char)bytes[i];
    if (length == LINE_LIMIT) length = make_room(reader);
    if (byte < ' ')
      length = add_control(reader, length, byte, previous);
    else if (reader->in_colour)
      reader->in_colour = byte < '@' || (byte == '[' && previous == ESCAPE);
    else if (byte == ' ')
      length = add_space(text, length);
    else if (byte >= 0x80)
      length = add_high_byte(text, length, byte);
    else if (previous == '\\' && length && strchr("_[]*-.=:", byte))
      text[length - 1] = (char)byte;
    else
      text[length++] = (char)byte;
  }
  reader->previous = previous;
  *kept = length;
}

static const char *packing_of(const char *start, size_t count) {
  static const struct {
    const char *magic, *command;
  } packings[] = {{"\x1F\x8B", "zcat"},
                  {"\x28\xB5\x2F\xFD", "zstdcat"},
                  {"\xFD\x37zXZ", "xzcat"},
                  {"BZh9", "bzcat"},
                  {"PK\x03\x04", "unzip -p"}};
  for (size_t i = 0; i < COUNT_OF(packings); i++)
    if (count >= strlen(packings[i].magic) && !memcmp(start, packings[i].magic, strlen(packings[i].magic)))
      return packings[i].command;
  return NULL;
}

static bool take_all(struct reader *reader, struct text_stream *stream, const char *name,
                     struct error *error) {
  struct text_piece piece;
  if (!text_stream_read(stream, &piece, error)) return false;
  const char *packing = packing_of(piece.bytes, piece.length);
  if (packing) return error_set(error, "%s is compressed; try: %s FILE | gputally doctor -", name, packing);
  size_t kept = 0;
  while (piece.length) {
    take(reader, piece.bytes, piece.length, &kept);
    if (!text_stream_read(stream, &piece, error)) return false;
  }
  emit(reader, kept);
  return true;
}

bool log_lines_read(int file, const char *name, void (*visit)(const struct log_line *line, void *context),
                    void *context, struct error *error) {
  struct reader *reader = NEW(struct reader);
  reader->visit = visit;
  reader->context = context;
  reader->line = (struct log_line){.text = reader->text, .number = 1};
  struct text_stream *stream = text_stream_new(file, name);
  bool good = take_all(reader, stream, name, error);
  text_stream_free(stream);
  free(reader);
  return good;
}
