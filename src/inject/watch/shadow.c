#include "inject/watch/shadow.h"

#include "inject/watch/permits.h"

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

// The range lies in one chunk. A flag that is clear already is not written, so its page costs no memory.
static void forget_quiet_blocks(uintptr_t start, size_t cell_count) {
  struct chunk *chunk = shadow_chunk(start);
  size_t end = shadow_index(start) + cell_count;
  for (size_t block = shadow_index(start) / BLOCK_CELLS; block * BLOCK_CELLS < end; block++)
    for (size_t side = 0; side < 2; side++)
      if (atomic_load_explicit(&chunk->quiet_blocks[side][block], memory_order_relaxed))
        atomic_store_explicit(&chunk->quiet_blocks[side][block], false, memory_order_relaxed);
}

// This does not read the cells, which would cost each new page a second fault. Huge pages save more faults,
// and waste nothing where all their cells are used.
static void fill(struct cells cells, cell state) {
  enum { HUGE_PAGE = 2 << 20 };
  uintptr_t start = roundup((uintptr_t)cells.first, HUGE_PAGE);
  uintptr_t end = ((uintptr_t)cells.first + cells.count * sizeof(cell)) / HUGE_PAGE * HUGE_PAGE;
  if (start < end) madvise((void *)start, end - start, MADV_HUGEPAGE);
  for (size_t i = 0; i < cells.count; i++) cells.first[i] = state;
}

void shadow_change(uintptr_t start, uintptr_t end, cell kept, cell added) {
  for (uintptr_t at = start; at < end; at = next_chunk_start(at)) {
    struct cells cells = cells_from(at, end);
    if (kept)
      for (size_t i = 0; i < cells.count; i++) cells.first[i] = (cells.first[i] & kept) | added;
    else
      fill(cells, added);
    if (cells.count) forget_quiet_blocks(at, cells.count);
  }
}

// False if no cell was changed. The loop for cells that all change has no branch, so it is vectorised.
static bool change_some(struct cells cells, cell having, cell kept, cell added) {
  struct cell_summary flags = shadow_summarise(cells.first, cells.count);
  if (!(flags.in_any & having)) return false;
  if (flags.in_all & having) {
    for (size_t i = 0; i < cells.count; i++) cells.first[i] = (cells.first[i] & kept) | added;
    return true;
  }
  for (size_t i = 0; i < cells.count; i++)
    if (cells.first[i] & having) cells.first[i] = (cells.first[i] & kept) | added;
  return true;
}

bool shadow_change_some(uintptr_t start, uintptr_t end, cell having, cell kept, cell added) {
  bool has_changed = false;
  end = MIN(end, (uintptr_t)CHUNK_BYTES * CHUNK_COUNT);
  for (uintptr_t at = start; at < end;) {
    uintptr_t next = shadow_chunk(at) ? at - at % PAGE_BYTES + PAGE_BYTES : next_chunk_start(at);
    struct cells cells = cells_from(at, MIN(next, end));
    if (change_some(cells, having, kept, added)) {
      forget_quiet_blocks(at, cells.count);
      has_changed = true;
    }
    at = next;
  }
  return has_changed;
}

// Memory that is freed while it is mapped is a stale mapping, which has a finding of its own.
void shadow_forget(uint64_t address, uint64_t bytes) {
  shadow_change_some(address, address + bytes, CELL_OUT_OF_DATE, CELL_LASTING, 0);
  if (shadow_change_some(address, address + bytes, CELL_MAPPED, CELL_MAPPED, CELL_EXEMPT))
    permits_revoke_all();
}

// Other threads may still be using the chunks, so these stay in place and read as zeros.
void shadow_discard(void) {
  for (struct chunk *chunk = all_chunks; chunk; chunk = chunk->next)
    madvise(chunk, offsetof(struct chunk, awaits_seal), MADV_DONTNEED);
}
