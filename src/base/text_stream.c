#include "base/text_stream.h"

#include "base/memory.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 1 << 16, SHORTEST_READ = 8 };

struct text_stream {
  int file;
  const char *name;
  bool has_begun, has_ended, is_utf16;
  iconv_t converter;
  size_t held; // bytes in `raw` that have not been given out
  char raw[CHUNK];
  char decoded[2 * CHUNK]; // two bytes of UTF-16 make at most three of UTF-8
};

struct text_stream *text_stream_new(int file, const char *name) {
  struct text_stream *stream = NEW(struct text_stream);
  stream->file = file;
  stream->name = name;
  return stream;
}

void text_stream_free(struct text_stream *stream) {
  if (stream->is_utf16) iconv_close(stream->converter);
  free(stream);
}

// Reads until there are enough bytes to tell an encoding or to decode a character, or the file ends.
static bool fill(struct text_stream *stream, struct error *error) {
  while (!stream->has_ended && stream->held < SHORTEST_READ) {
    ssize_t count = read(stream->file, stream->raw + stream->held, CHUNK - stream->held);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return error_set(error, "cannot read %s: %s", stream->name, strerror(errno));
    stream->held += (size_t)count;
    stream->has_ended = count == 0;
  }
  return true;
}

// Chooses the encoding. For UTF-16, iconv takes the byte order from the mark, and drops the mark.
static bool begin(struct text_stream *stream, struct error *error) {
  stream->has_begun = true;
  if (memcmp(stream->raw, "\xFF\xFE", 2) != 0 && memcmp(stream->raw, "\xFE\xFF", 2) != 0) return true;
  stream->converter = iconv_open("UTF-8", "UTF-16");
  stream->is_utf16 = stream->converter != (iconv_t)-1;
  if (stream->is_utf16) return true;
  return error_set(error, "%s is UTF-16, which this system's iconv lacks; save it as UTF-8", stream->name);
}

static bool decode(struct text_stream *stream, struct text_piece *piece, struct error *error) {
  char *in = stream->raw;
  char *out = stream->decoded;
  size_t room = sizeof stream->decoded;
  if (iconv(stream->converter, &in, &stream->held, &out, &room) == (size_t)-1) {
    bool is_split_character = errno == EINVAL && !stream->has_ended; // the next read brings its other bytes
    if (!is_split_character)
      return error_set(error, "%s begins as UTF-16, but is cut off or goes on otherwise; save it as UTF-8",
                       stream->name);
  }
  memmove(stream->raw, in, stream->held);
  *piece = (struct text_piece){stream->decoded, (size_t)(out - stream->decoded)};
  return true;
}

bool text_stream_read(struct text_stream *stream, struct text_piece *piece, struct error *error) {
  if (!fill(stream, error)) return false;
  if (!stream->has_begun && !begin(stream, error)) return false;
  if (stream->is_utf16) return decode(stream, piece, error);
  *piece = (struct text_piece){stream->raw, stream->held};
  stream->held = 0;
  return true;
}
