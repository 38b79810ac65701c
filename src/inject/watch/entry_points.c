// The calls that compilers put before loads and stores. These are the watcher's hot paths: they try the
// access's permit, then the common states of its cells, and leave the others to accesses.c.
#include "inject/watch/accesses.h"
#include "inject/watch/grants.h"
#include "inject/watch/seals.h"
#include "inject/watch/writers.h"

#include <string.h>

#define HOT static inline __attribute__((always_inline))

// The slow path takes note of each new address, so a permit for the last one must not outlast a miss.
static void end_repeats(struct permit *permit) {
  if (atomic_load_explicit(&permit->count, memory_order_relaxed) == 1)
    atomic_store_explicit(&permit->count, 0, memory_order_relaxed);
}

// On LLVM's device every load without a permit comes here, as its cells are those of the host's address.
static __attribute__((noinline)) void read_slowly(uintptr_t address, struct permit *permit, size_t bytes,
                                                  uintptr_t caller) {
  end_repeats(permit);
  accesses_read((struct access){address, bytes, caller});
  if (permit->last_miss == address)
    grants_repeat_load(permit, address);
  else if ((shadow_cell(address) & CELL_DEVICE_COPY) && grants_are_due_to_load(permit, address))
    grants_offer_to_load(permit, address, bytes);
  permit->last_miss = address;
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

HOT void on_missed_load(uintptr_t address, struct permit *permit, size_t bytes) {
  const struct chunk *chunk = shadow_chunk(address);
  uint64_t cells = __builtin_expect(chunk != NULL, true) ? cells_at(chunk, address, bytes) : 0;
  if (__builtin_expect(((cells ^ CELL_PAIR(CELL_MAPPED)) & this_thread.read_mask) != 0, false))
    read_slowly(address, permit, bytes, CALLER);
  else if (grants_are_due_to_load(permit, address))
    grants_offer_to_load(permit, address, bytes);
}

// Two calls are at least this far apart, so those of one loop seldom share a permit.
HOT struct permit *permit_of_caller(size_t bank) {
  enum { SHORTEST_ACCESS = 8 };
  return &gputally_permits_1[bank * BANK_SIZE + CALLER / SHORTEST_ACCESS % BANK_SIZE];
}

HOT void on_read(uintptr_t address, size_t bytes) {
  struct permit *permit = permit_of_caller(permits_load_bank(bytes));
  if (__builtin_expect(!permit_covers(permit, address), false)) on_missed_load(address, permit, bytes);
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

HOT void mark_cells(uintptr_t address, size_t bytes) {
  struct chunk *chunk = shadow_chunk(address);
  uint64_t cells = chunk ? cells_at(chunk, address, bytes) : 0;
  if (!cells && !this_thread.is_device) return;
  if (!cells || !writes_again(chunk, address, bytes, cells)) write_slowly(address, bytes, CALLER);
}

static __attribute__((noinline)) void offer_to_store(uintptr_t address, struct permit *permit, size_t bytes,
                                                     uintptr_t caller) {
  grants_offer_to_store(permit, (struct access){address, bytes, caller});
}

HOT void on_missed_store(uintptr_t address, struct permit *permit, size_t bytes) {
  end_repeats(permit);
  mark_cells(address, bytes);
  if (permit->last_miss == address)
    grants_repeat_store(permit, (struct access){address, bytes, CALLER});
  else if (grants_are_due_to_store(permit, address))
    offer_to_store(address, permit, bytes, CALLER);
}

// Only a store of whole cells can have a permit.
HOT void on_write(uintptr_t address, size_t bytes) {
  if (bytes < CELL_BYTES) {
    mark_cells(address, bytes);
    return;
  }
  struct permit *permit = permit_of_caller(STORE_BANK);
  size_t offset = address - permit->start;
  if (__builtin_expect(!permit_covers(permit, address) || permit->caller != CALLER || offset % CELL_BYTES,
                       false)) {
    on_missed_store(address, permit, bytes);
    return;
  }
  memcpy(permit->cells + offset, (uint64_t[]){permit->written, permit->written}, bytes);
}

// For inlined_checks.s, which has found that the permit does not cover the access.
#define DEFINE_MISS(kind, bytes)                                                                             \
  EXPORTED void gputally_missed_##kind##bytes(void *address, struct permit *permit) {                        \
    on_missed_##kind((uintptr_t)address, permit, bytes);                                                     \
  }
DEFINE_MISS(load, 1)
DEFINE_MISS(load, 2)
DEFINE_MISS(load, 4)
DEFINE_MISS(load, 8)
DEFINE_MISS(load, 16)
DEFINE_MISS(store, 4)
DEFINE_MISS(store, 8)
DEFINE_MISS(store, 16)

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
