// The disk cache, whose files are named by a digest of what they were made from. For any thread.
//
// It only saves time: what cannot be read is made again, and what cannot be written is left out.
#pragma once

#include "base/slice.h"

// A hash of 128 bits, in hexadecimal.
struct digest {
  char text[33];
};

// `earlier` may be NULL, or is mixed in.
struct digest digest_of(struct slice content, const struct digest *earlier);
struct digest digest_of_text(const char *text, const struct digest *earlier);
// It allocates nothing. A file that cannot be read counts as empty.
struct digest digest_of_file(const char *path);

// The endings of the files' names. Origins outlast an upgrade, as the compilers' caches that depend on them
// do.
#define CACHED_ORIGIN "ptx"
#define CACHED_IMAGE "image"

// The content has a zero after it, and is released with free(). NULL if there is none, or it is damaged.
char *cache_read(const struct digest *name, const char *ending, size_t *length);
void cache_write(const struct digest *name, const char *ending, struct slice content);

// Between these two, no other process has the same claim, so that only one makes what all of them need. After
// `patience` seconds, or if the cache has no locks, the first returns without the claim. It gives the
// second's argument.
int cache_claim(const struct digest *name, unsigned long patience);
void cache_release(const struct digest *name, int claim);

// A whole file, with a zero after it, to be released with free(). NULL if it cannot be read.
char *read_whole_file(const char *path, size_t *length);
