// Turns a file's bytes into UTF-8 text, a piece at a time. All text that users hand over comes through here.
//
// A file is UTF-8, unless it begins with the byte-order mark of UTF-16. Nothing is guessed from its content.
#pragma once

#include "base/error.h"

#include <stddef.h>

struct text_stream;

// A piece lasts until the next read. It is empty at the end of the file.
struct text_piece {
  const char *bytes;
  size_t length;
};

// `name` is for errors, and must outlive the stream. Freeing the stream leaves `file` open.
struct text_stream *text_stream_new(int file, const char *name);
void text_stream_free(struct text_stream *stream);

// The first piece is long enough to show a file's magic number, even if the file is a pipe.
bool text_stream_read(struct text_stream *stream, struct text_piece *piece, struct error *error);
