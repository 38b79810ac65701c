#include "inject/watch/grants.h"

#include "inject/watch/mappings.h"
#include "inject/watch/seals.h"
#include "inject/watch/writers.h"

#include <string.h>
#include <sys/param.h>

// ---- Loads

// A search for the cells round a load that are of no interest to this side. Those are called quiet. Its
// numbers are indexes of cells.
struct search {
  struct chunk *chunk;
  cell mask;
  _Atomic bool *quiet_blocks;
  size_t first, end; // what it has found so far
  long cost;         // in about as much time as a miss takes
};

static bool is_quiet(const struct search *search, cell state) {
  return !((state ^ CELL_MAPPED) & search->mask);
}

static bool is_in_quiet_block(struct search *search, size_t index) {
  size_t block = index / BLOCK_CELLS;
  if (atomic_load_explicit(&search->quiet_blocks[block], memory_order_relaxed)) return true;
  struct cell_summary flags = shadow_summarise(&search->chunk->cells[block * BLOCK_CELLS], BLOCK_CELLS);
  search->cost += 2;
  if (!is_quiet(search, flags.in_any) || !is_quiet(search, flags.in_all)) return false;
  atomic_store_explicit(&search->quiet_blocks[block], true, memory_order_relaxed);
  return true;
}

// Each search passes over the blocks that are known to be quiet, then judges further blocks, and then cells.
static void search_forwards(struct search *search, size_t limit) {
  const char *known = (const char *)search->quiet_blocks;
  size_t block = search->end / BLOCK_CELLS;
  size_t end_block = howmany(limit, BLOCK_CELLS);
  const char *unknown = memchr(known + block, false, end_block - block);
  search->end = MAX(search->end, (unknown ? (size_t)(unknown - known) : end_block) * BLOCK_CELLS);
  while (search->end < limit && is_in_quiet_block(search, search->end))
    search->end += BLOCK_CELLS - search->end % BLOCK_CELLS;
  while (search->end < limit && is_quiet(search, search->chunk->cells[search->end])) search->end++;
}

static void search_backwards(struct search *search, size_t limit) {
  const char *known = (const char *)search->quiet_blocks;
  size_t block = limit / BLOCK_CELLS;
  const char *unknown = memrchr(known + block, false, howmany(search->first, BLOCK_CELLS) - block);
  search->first = MIN(search->first, (unknown ? (size_t)(unknown - known) + 1 : block) * BLOCK_CELLS);
  while (search->first > limit && is_in_quiet_block(search, search->first - 1))
    search->first -= 1 + (search->first - 1) % BLOCK_CELLS;
  while (search->first > limit && is_quiet(search, search->chunk->cells[search->first - 1])) search->first--;
}

// The search may have seen the blocks as they were before a change.
static void forget_quiet_blocks(const struct search *search) {
  for (size_t block = search->first / BLOCK_CELLS; block * BLOCK_CELLS < search->end; block++)
    search->quiet_blocks[block] = false;
}

// Each search may reach twice as far as the last, so a large array takes few, and a short loop no long one.
void grants_offer_to_load(struct permit *permit, uintptr_t address, size_t bytes) {
  enum { LEAST_PATIENCE = 4, BLOCKS_PER_MISS = 64 };
  size_t reach = (2 * permit->count + PAGE_BYTES) / CELL_BYTES;
  struct grant grant;
  if (!permits_begin_grant(&grant, permit)) return;
  permit->patience = LEAST_PATIENCE;
  uintptr_t host = this_thread.is_device ? mappings_host_address(address) : address;
  struct chunk *chunk = shadow_chunk(host);
  if (!chunk) {
    if (!this_thread.is_device)
      permits_end_grant(grant, address - address % CHUNK_BYTES, CHUNK_BYTES - bytes + 1);
    return;
  }
  size_t index = shadow_index(host);
  struct search search = {.chunk = chunk,
                          .mask = (cell)this_thread.read_mask,
                          .quiet_blocks = chunk->quiet_blocks[this_thread.is_device],
                          .first = index,
                          .end = index};
  search_forwards(&search, MIN(index + reach, (size_t)CHUNK_CELLS));
  search_backwards(&search, index - MIN(index, reach));
  size_t found_cells = search.end - search.first;
  permit->patience += search.cost + (long)(found_cells / BLOCK_CELLS / BLOCKS_PER_MISS);
  uintptr_t start = address - host % CELL_BYTES - (index - search.first) * CELL_BYTES;
  size_t count = found_cells * CELL_BYTES < bytes ? 0 : found_cells * CELL_BYTES - bytes + 1;
  if (!permits_end_grant(grant, start, count)) forget_quiet_blocks(&search);
}

void grants_repeat_load(struct permit *permit, uintptr_t address) {
  struct grant grant;
  if (permits_begin_grant(&grant, permit)) permits_end_grant(grant, address, 1);
}

// ---- Stores

// The host's address for a store, or 0 if it is not to change cells. accesses.c has the same rule.
static uintptr_t target_of(uintptr_t address) {
  uintptr_t host = mappings_host_address(address);
  bool is_in_own_memory = (host != address) == (this_thread.is_device && mappings_have_two_memories());
  return is_in_own_memory ? host : 0;
}

// The cells that a permit may cover have the flags in `required`, and no others but those in `ignored`.
struct cell_change {
  cell required, ignored;
  cell left_stale; // the flag that the store gives them, or 0 if it leaves them as they are
};

static struct cell_change change_for(cell state) {
  if (state & CELL_EXEMPT) return (struct cell_change){.required = CELL_MAPPED | CELL_EXEMPT};
  if (this_thread.is_device)
    return (struct cell_change){CELL_MAPPED, CELL_HOST_STALE | CELL_UNSET | CELL_UNSEALED, CELL_HOST_STALE};
  if (!state) return (struct cell_change){0};
  if (state & CELL_UNSET) return (struct cell_change){CELL_MAPPED | CELL_UNSET, CELL_UNSEALED, CELL_UNSET};
  return (struct cell_change){CELL_MAPPED, CELL_DEVICE_STALE | CELL_UNSEALED, CELL_DEVICE_STALE};
}

// How many of the cells, from the first, the change applies to.
static size_t count_alike(const cell *cells, size_t count, struct cell_summary flags,
                          struct cell_change change) {
  cell mask = UINT8_MAX & ~change.ignored;
  if ((flags.in_any & mask) == change.required && (flags.in_all & mask) == change.required) return count;
  size_t alike = 0;
  while (alike < count && (cells[alike] & mask) == change.required) alike++;
  return alike;
}

// Keeps the values that the stores will replace, for those cells of one block that are not stale yet. Another
// thread may be writing some of them. It marks a cell before it changes the bytes, so these are read before
// the cell.
static void keep_other_values(struct chunk *chunk, uintptr_t host, size_t count, cell left_stale) {
  size_t first = shadow_index(host);
  if (shadow_summarise(&chunk->cells[first], count).in_all & left_stale) return;
  uint32_t words[BLOCK_CELLS];
  memcpy(words, (const void *)host, count * CELL_BYTES);
  atomic_thread_fence(memory_order_acquire);
  if (!(shadow_summarise(&chunk->cells[first], count).in_any & left_stale)) {
    memcpy(&chunk->other_values[first], words, count * CELL_BYTES);
    return;
  }
  for (size_t i = 0; i < count; i++)
    if (!(chunk->cells[first + i] & left_stale)) chunk->other_values[first + i] = words[i];
}

// Does all that the stores need but to mark their cells. Returns how many of the bytes the permit may cover.
WITH_WIDE_VECTORS static size_t prepare_stores(struct permit *permit, uintptr_t host, size_t bytes) {
  struct chunk *chunk = shadow_chunk(host);
  permit->cells = permits_unused_cells();
  if (!chunk) return this_thread.is_device ? 0 : bytes;
  cell *cells = &chunk->cells[shadow_index(host)];
  struct cell_change change = change_for(*cells);
  struct cell_summary flags = shadow_summarise(cells, bytes / CELL_BYTES);
  size_t count = count_alike(cells, bytes / CELL_BYTES, flags, change);
  if (!count || !change.left_stale) return count * CELL_BYTES;

  bool replaces_values = !(flags.in_all & change.left_stale) && !mappings_have_two_memories();
  uintptr_t end = host + count * CELL_BYTES;
  for (uintptr_t at = host, next; at < end; at = next) {
    next = MIN(at - at % BLOCK_BYTES + BLOCK_BYTES, end);
    if (replaces_values) keep_other_values(chunk, at, (next - at) / CELL_BYTES, change.left_stale);
    seals_request(chunk, at);
  }
  unsigned writer = writers_number(permit->caller);
  permit->written = CELL_PAIR(CELL_MAPPED | CELL_UNSEALED | change.left_stale | writer << CELL_FLAG_BITS);
  permit->cells = (char *)cells;
  return count * CELL_BYTES;
}

// The permit ends with the host's page, as the next may not be readable. It begins after this store, whose
// cells are marked already.
void grants_offer_to_store(struct permit *permit, struct access access) {
  enum { GROWTH = 8 };
  uintptr_t start = access.address + access.bytes;
  uintptr_t host = target_of(access.address);
  size_t walked = start - permit->run_start;
  struct grant grant;
  if (!host || (host | start) % CELL_BYTES || !permits_begin_grant(&grant, permit)) return;
  size_t page_rest = PAGE_BYTES - host % PAGE_BYTES;
  if (page_rest < 2 * access.bytes) return;
  permit->caller = access.caller;
  size_t bytes = prepare_stores(permit, host + access.bytes, MIN(GROWTH * walked, page_rest - access.bytes));
  if (bytes < access.bytes) {
    permit->run_start = access.address;
    return;
  }
  permit->last_miss = start + bytes - access.bytes;
  permits_end_grant(grant, start, bytes - access.bytes + 1);
}

// The store may do again what it has just done to its cells.
void grants_repeat_store(struct permit *permit, struct access access) {
  struct grant grant;
  if (access.bytes > sizeof permit->written || access.address % access.bytes) return;
  if (!permits_begin_grant(&grant, permit)) return;
  permit->caller = access.caller;
  permit->cells = permits_unused_cells();
  uintptr_t host = target_of(access.address);
  if (host && shadow_cell(host)) {
    cell state = shadow_cell(host);
    bool is_settled = state & (CELL_UNSEALED | CELL_EXEMPT);
    if (!is_settled || host % access.bytes) return;
    permit->cells = (char *)&shadow_chunk(host)->cells[shadow_index(host)];
    memcpy(&permit->written, permit->cells, access.bytes);
  }
  permits_end_grant(grant, access.address, 1);
}
