#include "tools/doctor/log_lines.h"

#include "base/memory.h"
#include "base/text_stream.h"

#include <stdlib.h>
#include <string.h>

enum { LINE_LIMIT = 1 << 16, ESCAPE = 033 };

struct line_reader {
  void (*visit)(const struct log_line *line, void *context);
  void *context;
  struct log_line line;
  unsigned char previous; // the last byte that was not NUL
  bool in_colour;         // within a terminal's escape sequence
  char text[LINE_LIMIT + 1];
};

// Passes the first `length` bytes on as a line, unless they are blank.
static void emit(struct line_reader *reader, size_t length) {
  while (length && reader->text[length - 1] == ' ') length--;
  reader->text[length] = '\0';
  reader->line.length = length;
  if (length) reader->visit(&reader->line, reader->context);
}

// Passes on most of a line that has filled the buffer, and returns the length of what is left. It cuts before
// the last entry, which may go on. Without one, it keeps enough for a header that is only half there.
static size_t make_room(struct line_reader *reader) {
  size_t mark_length = strlen(LOG_ENTRY_MARK);
  size_t mark = LINE_LIMIT - mark_length;
  while (mark > LINE_LIMIT / 2 && memcmp(reader->text + mark, LOG_ENTRY_MARK, mark_length) != 0) mark--;
  if (mark == LINE_LIMIT / 2) mark = LINE_LIMIT - mark_length;
  size_t cut = mark - LOG_TIME_LENGTH;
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

// Adds a byte that is not ASCII. It may complete an odd space or an invisible mark, whose other bytes are in
// the line already. Like the other functions that add, this returns the line's new length.
static size_t add_high_byte(char *text, size_t length, unsigned char byte) {
  if (length >= 1 && text[length - 1] == '\xC2' && byte == 0xA0)
    return add_space(text, length - 1); // no-break
  if (length >= 2 && !memcmp(text + length - 2, "\xE2\x80", 2)) {
    if (byte >= 0x8B && byte <= 0x8F) return length - 2;                 // U+200B to U+200F have no width
    if (byte < 0x8B || byte == 0xAF) return add_space(text, length - 2); // U+2000 to U+200A, and U+202F
  }
  if (length >= 2 && !memcmp(text + length - 2, "\xEF\xBB", 2) && byte == 0xBF)
    return length - 2; // byte-order mark
  text[length] = (char)byte;
  return length + 1;
}

// Deals with a control character: a tab is a space, a line break ends the line, and the others are dropped.
static size_t add_control(struct line_reader *reader, size_t length, unsigned char byte,
                          unsigned char previous) {
  reader->in_colour = byte == ESCAPE;
  if (!byte) reader->line.in_binary = true; // a log that was rotated, or outlived a crash, has runs of NULs
  if (byte == '\t') return add_space(reader->text, length);
  if (byte != '\n' && byte != '\r') return length;
  emit(reader, length);
  bool ends_crlf = byte == '\n' && previous == '\r';
  if (!ends_crlf) reader->line.number++;
  return 0;
}

// Copies the plain ASCII at the start of `bytes`, with each run of spaces as one, and returns how many bytes
// it took. Nearly all of a log goes through this loop, so it avoids a branch for each space.
static size_t take_plain(char *text, size_t *length, const char *bytes, size_t count) {
  size_t taken = 0;
  size_t end = *length;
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

// Adds any byte to the line, which must have room for it.
static size_t add_byte(struct line_reader *reader, size_t length, unsigned char byte,
                       unsigned char previous) {
  char *text = reader->text;
  if (byte < ' ') return add_control(reader, length, byte, previous);
  if (reader->in_colour) {
    // An escape sequence ends with a letter or the like, but not with the '[' that opens it.
    reader->in_colour = byte < '@' || (byte == '[' && previous == ESCAPE);
    return length;
  }
  if (byte == ' ') return add_space(text, length);
  if (byte >= 0x80) return add_high_byte(text, length, byte);
  bool is_markdown_escape = previous == '\\' && length && strchr("_[]*-.=:", byte);
  if (is_markdown_escape) length--; // it takes the backslash's place
  text[length] = (char)byte;
  return length + 1;
}

// Adds a piece of the input to the line so far, which has `*kept` bytes, and passes on each line that ends.
static void take_bytes(struct line_reader *reader, const char *bytes, size_t count, size_t *kept) {
  size_t length = *kept;
  unsigned char previous = reader->previous;
  for (size_t i = 0; i < count; i++) {
    if (!reader->in_colour && previous != '\\') {
      size_t plain = take_plain(reader->text, &length, bytes + i, count - i);
      i += plain;
      if (plain) previous = (unsigned char)bytes[i - 1];
      if (i == count) break;
    }
    if (length == LINE_LIMIT) length = make_room(reader);
    unsigned char byte = (unsigned char)bytes[i];
    length = add_byte(reader, length, byte, previous);
    if (byte) previous = byte;
  }
  reader->previous = previous;
  *kept = length;
}

// The command that unpacks a file which begins with these bytes, or NULL if it is not compressed.
static const char *unpacker_for(const char *start, size_t count) {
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

static bool take_all(struct line_reader *reader, struct text_stream *stream, const char *name,
                     struct error *error) {
  struct text_piece piece;
  if (!text_stream_read(stream, &piece, error)) return false;
  const char *unpacker = unpacker_for(piece.bytes, piece.length);
  if (unpacker) return error_set(error, "%s is compressed; try: %s FILE | gputally doctor -", name, unpacker);
  size_t kept = 0;
  while (piece.length) {
    take_bytes(reader, piece.bytes, piece.length, &kept);
    if (!text_stream_read(stream, &piece, error)) return false;
  }
  emit(reader, kept);
  return true;
}

bool log_lines_read(int file, const char *name, void (*visit)(const struct log_line *line, void *context),
                    void *context, struct error *error) {
  struct line_reader *reader = NEW(struct line_reader);
  reader->visit = visit;
  reader->context = context;
  reader->line = (struct log_line){.text = reader->text, .number = 1};
  struct text_stream *stream = text_stream_new(file, name);
  bool good = take_all(reader, stream, name, error);
  text_stream_free(stream);
  free(reader);
  return good;
}
