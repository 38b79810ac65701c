#include "inject/watch/shadow.h"

#include <sys/mman.h>
#include <sys/param.h>

struct chunk *shadow_chunks[CHUNK_COUNT];
static _Atomic(struct chunk *) all_chunks;

static uintptr_t next_chunk_start(uintptr_t address) { return address - address % CHUNK_BYTES + CHUNK_BYTES; }

bool shadow_cover(uintptr_t start, uintptr_t end) {
  if (end < start || end > (uintptr_t)CHUNK_BYTES * CHUNK_COUNT) {
    watch_stop("a mapping lies outside the address space");
    return false;
  }
  for (uintptr_t at = start; at < end; at = next_chunk_start(at)) {
    if (shadow_chunk(at)) continue;
    struct chunk *chunk = watch_reserve(sizeof *chunk);
    if (!chunk) return false;
    chunk->next = all_chunks;
    all_chunks = chunk;
    shadow_chunks[at / CHUNK_BYTES] = chunk;
  }
  return true;
}

// The cells of a range that lie in the same chunk as its start.
struct cells {
  cell *first;
  size_t count;
};

static struct cells cells_from(uintptr_t start, uintptr_t end) {
  struct chunk *chunk = shadow_chunk(start);
  if (!chunk) return (struct cells){0};
  size_t last = shadow_index(MIN(end, next_chunk_start(start)) - 1);
  return (struct cells){&chunk->cells[shadow_index(start)], last + 1 - shadow_index(start)};
}

void shadow_change(uintptr_t start, uintptr_t end, cell kept, cell added) {
  for (uintptr_t at = start; at < end; at = next_chunk_start(at)) {
    struct cells cells = cells_from(at, end);
    for (size_t i = 0; i < cells.count; i++) cells.first[i] = (cells.first[i] & kept) | added;
  }
}

void shadow_change_some(uintptr_t start, uintptr_t end, cell having, cell kept, cell added) {
  end = MIN(end, (uintptr_t)CHUNK_BYTES * CHUNK_COUNT);
  for (uintptr_t at = start; at < end; at = next_chunk_start(at)) {
    struct cells cells = cells_from(at, end);
    for (size_t i = 0; i < cells.count; i++)
      if (cells.first[i] & having) cells.first[i] = (cells.first[i] & kept) | added;
  }
}

// Memory that is freed while it is mapped is a stale mapping, which has a finding of its own.
void shadow_forget(uint64_t address, uint64_t bytes) {
  shadow_change_some(address, address + bytes, CELL_OUT_OF_DATE, CELL_LASTING, 0);
  shadow_change_some(address, address + bytes, CELL_MAPPED, CELL_MAPPED, CELL_EXEMPT);
}

// Other threads may still be using the chunks, so these stay in place and read as zeros.
void shadow_discard(void) {
  for (struct chunk *chunk = all_chunks; chunk; chunk = chunk->next)
    madvise(chunk, offsetof(struct chunk, awaits_seal), MADV_DONTNEED);
}
