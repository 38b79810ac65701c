#include "inject/record/offload/digests.h"

#include "inject/record/core/hash.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PIECE_WORDS = 16, SMALLEST_PIECE = sizeof(uint64_t) };

// The kernel does the reading, since a faulty program may have freed or protected what it mapped.
bool digests_take(struct digest *digest, uint64_t start, uint64_t bytes) {
  uint64_t pieces[DIGEST_PIECES][PIECE_WORDS] = {0};
  size_t count = MIN(howmany(bytes, SMALLEST_PIECE), (uint64_t)DIGEST_PIECES);
  if (!count) return false;
  size_t piece_bytes = MIN(howmany(bytes, count), sizeof pieces[0]);
  struct iovec sources[DIGEST_PIECES];
  struct iovec targets[DIGEST_PIECES];
  for (size_t i = 0; i < count; i++) {
    uint64_t offset = MIN(bytes / count * i, bytes - piece_bytes);
    sources[i] = (struct iovec){(void *)(start + offset), piece_bytes};
    targets[i] = (struct iovec){pieces[i], piece_bytes};
  }
  int saved = errno;
  ssize_t got = process_vm_readv(getpid(), targets, count, sources, count, 0);
  errno = saved;

  digest->piece_count = (uint32_t)count;
  for (size_t i = 0; i < count; i++) {
    uint64_t hash = 1;
    for (size_t word = 0; word < PIECE_WORDS; word++) hash = hash_add_word(hash, pieces[i][word]);
    digest->hashes[i] = (uint32_t)(hash ^ hash >> 32);
  }
  return got == (ssize_t)(count * piece_bytes);
}

uint32_t digests_compare(const struct digest *left, const struct digest *right) {
  uint32_t differing = 0;
  for (size_t i = 0; i < left->piece_count; i++)
    if (left->hashes[i] != right->hashes[i]) differing |= 1u << i;
  return differing;
}
