// The disk cache, whose files are named by a hash of what they were made from. For any thread.
//
// It is only a saving: what cannot be read is made again, and what cannot be written is left out.
#pragma once

#include "base/slice.h"

struct digest {
  char text[33];
};

// `earlier` may be NULL, or is mixed in.
struct digest digest_of(struct slice content, const struct digest *earlier);
struct digest digest_of_text(const char *text, const struct digest *earlier);

// Released with free(); NULL if there is none, or it is damaged.
char *cache_read(const struct digest *name);
void cache_write(const struct digest *name, const char *text);
// The same for content that may hold zeros.
char *cache_read_bytes(const struct digest *name, size_t *bytes);
void cache_write_bytes(const struct digest *name, struct slice content);

// A whole file, with a zero after it, to be released with free(). NULL if it cannot be read.
char *read_whole_file(const char *path, size_t *bytes);
