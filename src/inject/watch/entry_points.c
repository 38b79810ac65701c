// The calls that compilers put before loads and stores. These are the watcher's hot paths: they deal with the
// common cases, and leave the others to accesses.c.
#include "inject/watch/accesses.h"
#include "inject/watch/seals.h"
#include "inject/watch/writers.h"

#include <string.h>

#define HOT static inline __attribute__((always_inline))

static __attribute__((noinline)) void read_slowly(uintptr_t address, size_t bytes, uintptr_t caller) {
  accesses_read((struct access){address, bytes, caller});
}

static __attribute__((noinline)) void write_slowly(uintptr_t address, size_t bytes, uintptr_t caller) {
  accesses_write((struct access){address, bytes, caller});
}

// The one or two cells of an access, side by side. Four cells are folded into two.
HOT uint64_t cells_at(const struct chunk *chunk, uintptr_t address, size_t bytes) {
  const cell *first = &chunk->cells[shadow_index(address)];
  if (bytes <= CELL_BYTES) return CELL_PAIR(*first);
  uint64_t pairs[2];
  memcpy(pairs, first, bytes);
  return bytes == sizeof pairs ? pairs[0] | pairs[1] : pairs[0];
}

HOT void on_read(uintptr_t address, size_t bytes) {
  const struct chunk *chunk = shadow_chunk(address);
  uint64_t cells = __builtin_expect(chunk != NULL, true) ? cells_at(chunk, address, bytes) : 0;
  if (__builtin_expect(((cells ^ CELL_PAIR(CELL_MAPPED)) & this_thread.read_mask) != 0, false))
    read_slowly(address, bytes, CALLER);
}

// The common store to mapped memory is of whole cells, by the side that wrote them last.
HOT bool writes_again(struct chunk *chunk, uintptr_t address, size_t bytes, uint64_t cells) {
  if ((bytes != CELL_BYTES && bytes != sizeof cells) || address % bytes) return false;
  cell flags = CELL_MAPPED | CELL_UNSEALED | (this_thread.is_device ? CELL_HOST_STALE : CELL_DEVICE_STALE);
  if (((cells | CELL_PAIR(CELL_UNSEALED)) & CELL_PAIR(UINT8_MAX)) != CELL_PAIR(flags)) return false;
  unsigned writer = writers_first_place(CALLER);
  if (atomic_load_explicit(&writers[writer], memory_order_relaxed) != CALLER) return false;
  uint64_t written = CELL_PAIR(flags | writer << CELL_FLAG_BITS);
  memcpy(&chunk->cells[shadow_index(address)], &written, bytes);
  seals_request(chunk, address);
  return true;
}

HOT void on_write(uintptr_t address, size_t bytes) {
  struct chunk *chunk = shadow_chunk(address);
  uint64_t cells = chunk ? cells_at(chunk, address, bytes) : 0;
  if (!cells && !this_thread.is_device) return;
  if (!cells || !writes_again(chunk, address, bytes, cells)) write_slowly(address, bytes, CALLER);
}

#define DEFINE_ACCESSES(prefix, bytes)                                                                       \
  EXPORTED void __tsan_##prefix##read##bytes(void *address) { on_read((uintptr_t)address, bytes); }          \
  EXPORTED void __tsan_##prefix##write##bytes(void *address) { on_write((uintptr_t)address, bytes); }

#define DEFINE_SIZE(bytes)                                                                                   \
  DEFINE_ACCESSES(, bytes)                                                                                   \
  DEFINE_ACCESSES(unaligned_, bytes)                                                                         \
  DEFINE_ACCESSES(volatile_, bytes)                                                                          \
  DEFINE_ACCESSES(unaligned_volatile_, bytes)                                                                \
  EXPORTED void __tsan_read_write##bytes(void *address) {                                                    \
    on_read((uintptr_t)address, bytes);                                                                      \
    on_write((uintptr_t)address, bytes);                                                                     \
  }                                                                                                          \
  EXPORTED void __tsan_unaligned_read_write##bytes(void *address)                                            \
      __attribute__((alias("__tsan_read_write" #bytes)));

DEFINE_SIZE(1)
DEFINE_SIZE(2)
DEFINE_SIZE(4)
DEFINE_SIZE(8)
DEFINE_SIZE(16)

EXPORTED void __tsan_vptr_read(void **pointer) { on_read((uintptr_t)pointer, sizeof *pointer); }

EXPORTED void __tsan_vptr_update(void **pointer, void *value) {
  (void)value;
  on_write((uintptr_t)pointer, sizeof *pointer);
}

// GCC calls these for a structure, and for a value that it does not know to be aligned.
EXPORTED void __tsan_read_range(void *address, size_t bytes) {
  accesses_copy_from((struct access){(uintptr_t)address, bytes, CALLER});
}

EXPORTED void __tsan_write_range(void *address, size_t bytes) {
  accesses_write((struct access){(uintptr_t)address, bytes, CALLER});
}

// Code that finds itself built for ThreadSanitizer tells it of its locks, and of accesses that may race.
// Neither bears on whose copy is stale.
#define DEFINE_ANNOTATION(name)                                                                              \
  EXPORTED void __tsan_##name(void) {}
DEFINE_ANNOTATION(acquire)
DEFINE_ANNOTATION(release)
DEFINE_ANNOTATION(ignore_thread_begin)
DEFINE_ANNOTATION(ignore_thread_end)
DEFINE_ANNOTATION(mutex_create)
DEFINE_ANNOTATION(mutex_destroy)
DEFINE_ANNOTATION(mutex_pre_lock)
DEFINE_ANNOTATION(mutex_post_lock)
DEFINE_ANNOTATION(mutex_pre_unlock)
DEFINE_ANNOTATION(mutex_post_unlock)
DEFINE_ANNOTATION(mutex_pre_signal)
DEFINE_ANNOTATION(mutex_post_signal)
DEFINE_ANNOTATION(mutex_pre_divert)
DEFINE_ANNOTATION(mutex_post_divert)
