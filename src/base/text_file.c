#include "base/text_file.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/text_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct buffer {
  char *text;
  size_t length, room;
};

static void append(struct buffer *buffer, struct text_piece piece) {
  if (buffer->length + piece.length >= buffer->room) {
    buffer->room = 2 * (buffer->length + piece.length) + 1;
    buffer->text = memory_resize(buffer->text, buffer->room);
  }
  memcpy(buffer->text + buffer->length, piece.bytes, piece.length);
  buffer->length += piece.length;
  buffer->text[buffer->length] = '\0';
}

static bool refuse_size(const char *path, size_t limit, struct error *error) {
  return error_set(error, "%s is larger than the limit of %s", path, text_bytes(limit).text);
}

static bool read_pieces(struct text_stream *stream, const char *path, size_t limit, struct buffer *buffer,
                        struct error *error) {
  struct text_piece piece;
  do {
    if (!text_stream_read(stream, &piece, error)) return false;
    if (buffer->length + piece.length > limit) return refuse_size(path, limit, error);
    if (memchr(piece.bytes, '\0', piece.length))
      return error_set(error, "%s is not a text file, as it has NUL bytes; save it as UTF-8", path);
    append(buffer, piece);
  } while (piece.length);
  return true;
}

static bool read_file(int file, const char *path, size_t limit, struct buffer *buffer, struct error *error) {
  struct stat status;
  if (!fstat(file, &status) && (size_t)status.st_size > limit) return refuse_size(path, limit, error);
  struct text_stream *stream = text_stream_new(file, path);
  bool good = read_pieces(stream, path, limit, buffer, error);
  text_stream_free(stream);
  return good;
}

// Turns "\r\n" and a lone "\r" into "\n", and removes byte-order marks. Files that were joined have one at
// the start of a later line too.
static void tidy_lines(char *text) {
  char *out = text;
  for (const char *in = text; *in; in++) {
    bool is_line_start = out == text || out[-1] == '\n';
    if (is_line_start && text_starts_with(in, BYTE_ORDER_MARK))
      in += strlen(BYTE_ORDER_MARK) - 1;
    else if (*in != '\r')
      *out++ = *in;
    else if (in[1] != '\n')
      *out++ = '\n';
  }
  *out = '\0';
}

char *text_file_read(const char *path, size_t limit, struct error *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    error_set(error, "cannot read %s: %s", path, strerror(errno));
    return NULL;
  }
  struct buffer buffer = {.text = memory_zeroed(1), .room = 1};
  bool good = read_file(file, path, limit, &buffer, error);
  close(file);
  if (!good) {
    free(buffer.text);
    return NULL;
  }
  tidy_lines(buffer.text);
  return memory_resize(buffer.text, strlen(buffer.text) + 1);
}
