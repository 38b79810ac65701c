#include "inject/watch/seals.h"

#include "inject/watch/mappings.h"

#include <string.h>

// The blocks that await their seals are in a queue, which any thread adds to. It has room for 64 GB of them.
enum { QUEUE_LENGTH = 1 << 27 };
static _Atomic uintptr_t *queue;
static _Atomic size_t added_count;
static size_t sealed_count;

bool seals_prepare(void) {
  if (!queue) queue = watch_reserve(QUEUE_LENGTH * sizeof *queue);
  return queue;
}

void seals_queue_block(struct chunk *chunk, uintptr_t address) {
  if (atomic_exchange(&chunk->awaits_seal[address % CHUNK_BYTES / BLOCK_BYTES], true)) return;
  size_t position = added_count++;
  if (position < QUEUE_LENGTH)
    atomic_store_explicit(&queue[position], address - address % BLOCK_BYTES, memory_order_release);
  else
    watch_stop("too much was written between two constructs");
}

static uint32_t word_at(uintptr_t address) {
  uint32_t word;
  memcpy(&word, (const void *)address, sizeof word);
  return word;
}

// The top bits of a seal go into the cell, and the next eight into `seal_ends`.
static uint32_t seal_of(uint32_t word) { return (word ^ word >> 15) * 0x9E3779B1u; }
static uint8_t end_of(uint32_t seal) { return (uint8_t)(seal >> (CELL_SEAL_SHIFT - 8)); }

static void seal_cell(struct chunk *chunk, size_t index, uint32_t word) {
  const cell below_seal = (1u << CELL_SEAL_SHIFT) - 1;
  uint32_t seal = seal_of(word);
  chunk->seal_ends[index] = end_of(seal);
  chunk->cells[index] = (chunk->cells[index] & below_seal & ~(cell)CELL_UNSEALED) | (seal & ~below_seal);
}

void seals_make(uintptr_t host, uint32_t word) { seal_cell(shadow_chunk(host), shadow_index(host), word); }

bool seals_fit(uintptr_t host, uintptr_t memory) {
  const struct chunk *chunk = shadow_chunk(host);
  cell state = chunk->cells[shadow_index(host)];
  uint32_t seal = seal_of(word_at(memory));
  return !(state & CELL_UNSEALED) && state >> CELL_SEAL_SHIFT == seal >> CELL_SEAL_SHIFT &&
         chunk->seal_ends[shadow_index(host)] == end_of(seal);
}

// A loop usually leaves whole blocks unsealed. This has no branch, so the compiler vectorises it.
static void seal_whole_block(struct chunk *chunk, size_t first, uintptr_t memory) {
  uint32_t words[BLOCK_CELLS];
  memcpy(words, (const void *)memory, sizeof words);
  for (size_t i = 0; i < BLOCK_CELLS; i++) seal_cell(chunk, first + i, words[i]);
}

static void seal_in_shared_memory(struct chunk *chunk, uintptr_t block, struct cell_summary flags) {
  size_t first = shadow_index(block);
  if (flags.in_all & CELL_UNSEALED) {
    seal_whole_block(chunk, first, block);
    return;
  }
  for (size_t i = 0; i < BLOCK_CELLS; i++)
    if (chunk->cells[first + i] & CELL_UNSEALED) seal_cell(chunk, first + i, word_at(block + i * CELL_BYTES));
}

// With two memories, the seal is over the stale one, and the fresh value is kept in case its memory goes.
static void seal_in_two_memories(struct chunk *chunk, uintptr_t block, struct cell_summary flags) {
  const struct mapping *mapping = mappings_find(block);
  bool is_uniform = (flags.in_all & CELL_UNSEALED) && !((flags.in_any ^ flags.in_all) & CELL_HOST_STALE);
  if (is_uniform && mapping && mapping->device_start && block + BLOCK_BYTES <= mapping->end) {
    uintptr_t device = block - mapping->start + mapping->device_start;
    bool is_host_stale = flags.in_all & CELL_HOST_STALE;
    memcpy(&chunk->other_values[shadow_index(block)], (const void *)(is_host_stale ? device : block),
           BLOCK_BYTES);
    seal_whole_block(chunk, shadow_index(block), is_host_stale ? block : device);
    return;
  }
  for (uintptr_t host = block; host < block + BLOCK_BYTES; host += CELL_BYTES) {
    size_t index = shadow_index(host);
    if (!(chunk->cells[index] & CELL_UNSEALED)) continue;
    if (!mapping || host >= mapping->end) mapping = mappings_find(host);
    if (!mapping || !mapping->device_start) {
      chunk->cells[index] &= CELL_LASTING;
      continue;
    }
    uintptr_t device = host - mapping->start + mapping->device_start;
    bool is_host_stale = chunk->cells[index] & CELL_HOST_STALE;
    chunk->other_values[index] = word_at(is_host_stale ? device : host);
    seal_cell(chunk, index, word_at(is_host_stale ? host : device));
  }
}

// Only what was written can have become stale, so this is also where blocks cease to be quiet.
WITH_WIDE_VECTORS static void seal_block(uintptr_t block) {
  struct chunk *chunk = shadow_chunk(block);
  size_t number = block % CHUNK_BYTES / BLOCK_BYTES;
  atomic_store_explicit(&chunk->awaits_seal[number], false, memory_order_relaxed);
  struct cell_summary flags = shadow_summarise(&chunk->cells[shadow_index(block)], BLOCK_CELLS);
  if (flags.in_any & HOST_READ_MASK)
    atomic_store_explicit(&chunk->quiet_blocks[0][number], false, memory_order_relaxed);
  if (flags.in_any & (CELL_DEVICE_STALE | CELL_UNSET))
    atomic_store_explicit(&chunk->quiet_blocks[1][number], false, memory_order_relaxed);
  if (!(flags.in_any & CELL_UNSEALED)) return;
  if (mappings_have_two_memories())
    seal_in_two_memories(chunk, block, flags);
  else
    seal_in_shared_memory(chunk, block, flags);
}

// Sealing waits mostly for memory. GCC would drop a call of this, as it has no effect.
static inline __attribute__((always_inline)) void prefetch_block(uintptr_t block) {
  enum { LINE_BYTES = 64 };
  const struct chunk *chunk = shadow_chunk(block);
  if (!chunk) return;
  for (uintptr_t at = block; at < block + BLOCK_BYTES; at += LINE_BYTES) {
    __builtin_prefetch((const void *)at);
    __builtin_prefetch(&chunk->cells[shadow_index(at)]);
  }
  for (size_t i = 0; i < BLOCK_CELLS; i += LINE_BYTES)
    __builtin_prefetch(&chunk->seal_ends[shadow_index(block) + i]);
}

void seals_apply(void) {
  enum { PREFETCH_DISTANCE = 4 };
  size_t end = added_count;
  for (; sealed_count < end && watch_is_on(); sealed_count++) {
    uintptr_t block = atomic_load_explicit(&queue[sealed_count], memory_order_acquire);
    if (!block) return; // another thread is about to fill this place in; the rest waits for the next time
    atomic_store_explicit(&queue[sealed_count], 0, memory_order_relaxed);
    if (sealed_count + PREFETCH_DISTANCE < end)
      prefetch_block(atomic_load_explicit(&queue[sealed_count + PREFETCH_DISTANCE], memory_order_relaxed));
    seal_block(block);
  }
  if (atomic_compare_exchange_strong(&added_count, &end, 0)) sealed_count = 0;
}
