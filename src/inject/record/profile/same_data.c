// Reading every byte of every copy would spoil the profile. So a buffer is read on its second to ninth copy
// from one stack, then ever more rarely, and not again once it has changed.
#include "inject/record/profile/same_data.h"

#include "format/timing.h"
#include "inject/record/core/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BUFFERS_REMEMBERED = 1024, ALWAYS_READ = 9, PIECE_BYTES = 1 << 18, LARGEST = 1 << 30 };

struct buffer {
  _Atomic bool is_taken;
  bool has_changed;
  uint32_t stack;
  uint64_t start, bytes, copies, digest;
};

// The kernel does the reading, as the driver also accepts a device's address for a host's. 0 on failure.
static uint64_t digest_of(uint64_t start, uint64_t bytes) {
  int saved = errno;
  uint64_t *piece = thread_map_pages(PIECE_BYTES), digest = piece != NULL;
  for (uint64_t done = 0; digest && done < bytes; done += PIECE_BYTES) {
    size_t length = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
    struct iovec to = {piece, length}, from = {(void *)(start + done), length};
    bool was_read = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)length;
    for (size_t i = 0; i < (length + 7) / 8; i++)
      digest = ((digest << 23 | digest >> 41) ^ piece[i]) * 0x9E3779B97F4A7C15u;
    if (!was_read) digest = 0;
  }
  if (piece) munmap(piece, PIECE_BYTES);
  errno = saved;
  return digest;
}

static uint64_t compare(struct buffer *buffer) {
  uint64_t copies = ++buffer->copies;
  if (copies < 2 || buffer->has_changed) return 0;
  if (copies > ALWAYS_READ && (copies & (copies - 1))) return TIMING_SAME_DATA;
  uint64_t earlier = buffer->digest;
  buffer->digest = digest_of(buffer->start, buffer->bytes);
  buffer->has_changed = !buffer->digest || (earlier && earlier != buffer->digest);
  return buffer->has_changed ? TIMING_NEW_DATA : earlier ? TIMING_SAME_DATA : 0;
}

uint64_t same_data_flags(const struct call *call, uint64_t bytes) {
  static struct buffer buffers[BUFFERS_REMEMBERED];
  if (!api_has(call->api, CALL_SENDS_HOST_MEMORY) || (call->flags & EVENT_NESTED) || bytes > LARGEST)
    return 0;
  uint64_t start = call_argument(call, 1);
  struct buffer *buffer = &buffers[((start ^ call->stack) * 0x9E3779B97F4A7C15u >> 40) % BUFFERS_REMEMBERED];
  if (atomic_exchange(&buffer->is_taken, true)) return 0;
  if (buffer->start != start || buffer->bytes != bytes || buffer->stack != call->stack) {
    buffer->start = start, buffer->bytes = bytes, buffer->stack = call->stack;
    buffer->copies = buffer->digest = 0, buffer->has_changed = false;
  }
  uint64_t flags = compare(buffer);
  buffer->is_taken = false;
  return flags;
}
