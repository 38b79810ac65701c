// The shadow has a cell for each four bytes of mapped memory, which says whose copy of them is stale.
//
// Beside a stale cell is its other value: the one that the memory being read does not hold. Under GCC both
// sides share one memory, so that is what the stale side would read on a GPU. On LLVM's device it is the
// fresh value.
//
// Libraries and inlined calls of memset write unseen. So when a compute construct begins or ends, each cell
// that was written is sealed with a hash of its bytes. Bytes that no longer fit their seal are never
// reported.
//
// Threads change cells without the lock. In a correct program they do not write the same bytes at once.
#pragma once

#include "inject/watch/watch.h"

typedef uint32_t cell;
enum { CELL_BYTES = 4 };

enum cell_flags {
  CELL_MAPPED = 1 << 0,
  CELL_HOST_STALE = 1 << 1, // this outlasts the mapping, if that ends with no copy to the host
  CELL_DEVICE_STALE = 1 << 2,
  CELL_UNSET = 1 << 3, // the device's copy has never had a value
  CELL_EDGE = 1 << 4,  // the first or last of its mapping
  CELL_UNSEALED = 1 << 5,
  CELL_EXEMPT = 1 << 6,      // it never becomes stale
  CELL_DEVICE_COPY = 1 << 7, // memory of LLVM's device. The bits above the flags are its mapping's number.

  CELL_LASTING = CELL_MAPPED | CELL_EDGE | CELL_EXEMPT, // what a copy leaves as it is
  CELL_OUT_OF_DATE = CELL_HOST_STALE | CELL_DEVICE_STALE | CELL_UNSET,
};

// Above the flags is the number of the store that wrote last (writers.h), and above that a part of the seal.
enum { CELL_FLAG_BITS = 8, CELL_WRITER_BITS = 12, CELL_SEAL_SHIFT = CELL_FLAG_BITS + CELL_WRITER_BITS };
static inline unsigned cell_writer(cell state) {
  return state >> CELL_FLAG_BITS & ((1 << CELL_WRITER_BITS) - 1);
}
// Every cell is compared with CELL_MAPPED, so that bit in these masks selects the cells that are not mapped.
enum {
  HOST_READ_MASK = CELL_HOST_STALE | CELL_DEVICE_COPY,
  DEVICE_READ_MASK = CELL_DEVICE_STALE | CELL_UNSET | CELL_EDGE | CELL_MAPPED
};
#define CELL_PAIR(state) ((uint64_t)(state) << 32 | (state))

// The shadow of one aligned stretch of the address space. Sealing goes by blocks.
enum {
  CHUNK_BYTES = 1 << 26,
  CHUNK_CELLS = CHUNK_BYTES / CELL_BYTES,
  CHUNK_COUNT = 1 << 22,
  BLOCK_BYTES = 512,
  BLOCK_CELLS = BLOCK_BYTES / CELL_BYTES
};
struct chunk {
  cell cells[CHUNK_CELLS];
  uint32_t other_values[CHUNK_CELLS];
  uint8_t seal_ends[CHUNK_CELLS]; // the bits of each seal that its cell has no room for
  _Atomic bool awaits_seal[CHUNK_BYTES / BLOCK_BYTES];
  // For the host and for the device, whether a block is known to have no cell that a load must look at.
  // Searches set these (grants.c). Changes of the shadow and sealing clear them.
  _Atomic bool quiet_blocks[2][CHUNK_BYTES / BLOCK_BYTES];
  struct chunk *next;
};
extern struct chunk *shadow_chunks[CHUNK_COUNT] __attribute__((visibility("hidden")));

// NULL if nothing near the address was ever mapped.
static inline struct chunk *shadow_chunk(uintptr_t address) {
  return shadow_chunks[address / CHUNK_BYTES % CHUNK_COUNT];
}
static inline size_t shadow_index(uintptr_t address) { return address % CHUNK_BYTES / CELL_BYTES; }
static inline uintptr_t shadow_cell_start(uintptr_t address) { return address - address % CELL_BYTES; }

static inline cell shadow_cell(uintptr_t address) {
  const struct chunk *chunk = shadow_chunk(address);
  return chunk ? chunk->cells[shadow_index(address)] : 0;
}

// For functions that loop over many cells. They are compiled twice, and the loader picks the one that fits.
#if defined __x86_64__ && !defined __clang__
#define WITH_WIDE_VECTORS __attribute__((flatten, target_clones("avx2", "default")))
#else
#define WITH_WIDE_VECTORS
#endif

// The bits that any of some cells has, and those that all have.
struct cell_summary {
  cell in_any, in_all;
};

static inline struct cell_summary shadow_summarise(const cell *cells, size_t count) {
  struct cell_summary flags = {0, ~(cell)0};
  for (size_t i = 0; i < count; i++) {
    flags.in_any |= cells[i];
    flags.in_all &= cells[i];
  }
  return flags;
}

// Makes room for the cells of a range. Needs the lock. False if the watch had to stop.
bool shadow_cover(uintptr_t start, uintptr_t end);

// Each cell that the range touches keeps only the bits in `kept`, and gains those in `added`.
void shadow_change(uintptr_t start, uintptr_t end, cell kept, cell added);
// The same, for only those cells that have one of the flags in `having`. False if there was none.
bool shadow_change_some(uintptr_t start, uintptr_t end, cell having, cell kept, cell added);

// For host memory that is going away.
void shadow_forget(uint64_t address, uint64_t bytes);
// Gives the memory back, once the watch has stopped.
void shadow_discard(void);
