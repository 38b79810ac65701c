// Reading every byte of every copy would spoil the profile. So a buffer is read on its second to ninth copy
// from one stack, then ever more rarely, and not again once it has changed.
#include "inject/record/profile/same_data.h"

#include "format/timing.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BUFFERS_REMEMBERED = 1024, ALWAYS_READ = 9, PIECE_BYTES = 1 << 18, LARGEST = 1 << 30 };
enum { LANES = 4, SMALL_WORDS = 128 };

// A range of host memory that one call stack has copied to the device.
struct buffer {
  _Atomic bool is_taken; // a thread is using this entry
  bool has_changed;
  uint32_t stack;
  uint64_t start, bytes;
  uint64_t copies; // so far
  uint64_t digest; // of its content when that was last read, or 0
};

// The kernel does the reading, because the driver also accepts a device's address for a host's, and reading
// that here would crash.
static bool read_piece(uint64_t address, void *piece, size_t length) {
  struct iovec to = {piece, length};
  struct iovec from = {(void *)address, length};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)length;
}

static uint64_t digest_in_pieces(uint64_t start, uint64_t bytes, uint64_t *piece) {
  uint64_t lanes[LANES] = {1, 1, 1, 1}; // independent, so that the processor works on all at once
  for (uint64_t done = 0; done < bytes; done += PIECE_BYTES) {
    size_t length = MIN(bytes - done, (uint64_t)PIECE_BYTES);
    if (!read_piece(start + done, piece, length)) return 0;
    size_t padded = roundup(length, sizeof lanes);
    memset((char *)piece + length, 0, padded - length);
    for (const uint64_t *words = piece; words < piece + padded / sizeof *piece; words += LANES)
      for (size_t i = 0; i < LANES; i++) lanes[i] = hash_add_word(lanes[i], words[i]);
  }
  uint64_t digest = 1;
  for (size_t i = 0; i < LANES; i++) digest = hash_add_word(digest, lanes[i]);
  return digest;
}

uint64_t same_data_digest(uint64_t start, uint64_t bytes) {
  uint64_t small[SMALL_WORDS];
  uint64_t *piece = bytes <= sizeof small ? small : thread_map_pages(PIECE_BYTES);
  if (!piece) return 0;
  int saved = errno;
  uint64_t digest = digest_in_pieces(start, bytes, piece);
  if (piece != small) munmap(piece, PIECE_BYTES);
  errno = saved;
  return digest;
}

// Counts one more copy of the buffer, and says what same_data_flags says of it.
static uint64_t compare(struct buffer *buffer) {
  buffer->copies++;
  uint64_t copies = buffer->copies;
  if (copies < 2 || buffer->has_changed) return 0;
  bool is_power_of_two = !(copies & (copies - 1));
  if (copies > ALWAYS_READ && !is_power_of_two) return TIMING_SAME_DATA;
  uint64_t earlier = buffer->digest;
  buffer->digest = same_data_digest(buffer->start, buffer->bytes);
  buffer->has_changed = !buffer->digest || (earlier && earlier != buffer->digest);
  if (buffer->has_changed) return TIMING_NEW_DATA;
  return earlier ? TIMING_SAME_DATA : 0;
}

uint64_t same_data_flags(const struct call *call, uint64_t bytes) {
  static struct buffer buffers[BUFFERS_REMEMBERED];
  if (!api_has(call->api, CALL_SENDS_HOST_MEMORY) || (call->flags & EVENT_NESTED) || bytes > LARGEST)
    return 0;
  uint64_t start = call_argument(call, 1);
  struct buffer *buffer = &buffers[hash_index(start ^ call->stack) % BUFFERS_REMEMBERED];
  if (atomic_exchange(&buffer->is_taken, true)) return 0;
  if (buffer->start != start || buffer->bytes != bytes || buffer->stack != call->stack) {
    // The entry goes to this buffer, and the one that had it is forgotten.
    buffer->start = start;
    buffer->bytes = bytes;
    buffer->stack = call->stack;
    buffer->copies = 0;
    buffer->digest = 0;
    buffer->has_changed = false;
  }
  uint64_t flags = compare(buffer);
  buffer->is_taken = false;
  return flags;
}
