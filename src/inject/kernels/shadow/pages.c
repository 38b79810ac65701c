#include "inject/kernels/shadow/pages.h"

#include "inject/kernels/host/driver.h"

#include <stdlib.h>

enum { PAGE_BYTES = 1 << PAGE_SHIFT, TABLE_ENTRIES = 1 << TABLE_BITS, TABLE_BYTES = 8 * TABLE_ENTRIES };
enum { CHUNK_STEP = 4 }; // shadow pages, which make one of the driver's

struct page {
  uint64_t number, shadow, holders;
};

struct chunk {
  uint64_t start, shadows, spare;
  enum stock stock;
};

static uint64_t round_up(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

static uint64_t first_number(struct range range) { return range.start >> PAGE_SHIFT; }
static uint64_t end_number(struct range range) { return round_up(range.end, PAGE_BYTES) >> PAGE_SHIFT; }

static struct page *page_at(const struct pages *pages, uint64_t number) {
  return rangemap_get(&pages->by_index, number % TABLE_ENTRIES);
}

static uint32_t upload_entries(const struct pages *pages, uint64_t first, uint64_t end) {
  uint32_t result = 0;
  for (uint64_t count; first < end && !result; first += count) {
    uint64_t index = first % TABLE_ENTRIES;
    count = end - first < TABLE_ENTRIES - index ? end - first : TABLE_ENTRIES - index;
    uint64_t *entries = memory_zeroed(count * sizeof *entries);
    for (uint64_t i = 0; i < count; i++) {
      const struct page *page = page_at(pages, first + i);
      entries[i] = page ? page->shadow | ((page->number >> TABLE_BITS) + 1) << TAG_SHIFT : pages->zeros;
    }
    // The driver has read ordinary host memory by the time that it returns.
    result = DRIVER_WAITING(cuMemcpyHtoDAsync_v2, pages->table + index * sizeof *entries, WORD(entries),
                            count * sizeof *entries, pages->stream);
    free(entries);
  }
  return result;
}

uint32_t pages_set_up(struct pages *pages, uint64_t stream, uint64_t *work) {
  uint64_t start;
  uint32_t result = DRIVER(cuMemAlloc_v2, WORD(&start), 3 * SHADOW_PAGE_BYTES + TABLE_BYTES + WORK_BYTES);
  if (result) return result;
  pages->stream = stream;
  pages->zeros = round_up(start, SHADOW_PAGE_BYTES);
  pages->ones = pages->zeros + SHADOW_PAGE_BYTES;
  pages->table = pages->ones + SHADOW_PAGE_BYTES;
  *work = pages->table + TABLE_BYTES;
  result = DRIVER(cuMemsetD8Async, pages->zeros, 0, SHADOW_PAGE_BYTES, stream);
  if (!result) result = DRIVER(cuMemsetD8Async, pages->ones, 0xFF, SHADOW_PAGE_BYTES, stream);
  return result ? result : upload_entries(pages, 0, TABLE_ENTRIES);
}

void pages_free(struct pages *pages) {
  rangemap_free(&pages->by_index, free);
  rangemap_free(&pages->chunks, free);
  for (enum stock stock = 0; stock < STOCK_COUNT; stock++) free(pages->spare[stock].items);
}

struct range pages_inside(struct range range) {
  struct range inside = {round_up(range.start, PAGE_BYTES), range.end / PAGE_BYTES * PAGE_BYTES};
  return inside.start < inside.end ? inside : (struct range){range.end, range.end};
}

static struct chunk *chunk_of(const struct pages *pages, uint64_t shadow) {
  return rangemap_at_or_below(&pages->chunks, shadow).value;
}

static void add_spare(struct pages *pages, uint64_t shadow) {
  if (shadow == pages->zeros || shadow == pages->ones) return;
  struct chunk *chunk = chunk_of(pages, shadow);
  *LIST_ADD(pages->spare[chunk->stock]) = shadow;
  chunk->spare++;
}

static uint64_t take_spare(struct pages *pages, enum stock stock) {
  uint64_t shadow = pages->spare[stock].items[--pages->spare[stock].count];
  chunk_of(pages, shadow)->spare--;
  return shadow;
}

static bool have_spare(struct pages *pages, enum stock stock, uint64_t count) {
  while (pages->spare[stock].count < count) {
    uint64_t start, bytes = round_up(count - pages->spare[stock].count, CHUNK_STEP) * SHADOW_PAGE_BYTES;
    if (DRIVER_WAITING(cuMemAlloc_v2, WORD(&start), bytes)) return false;
    struct chunk *chunk = NEW(struct chunk);
    *chunk = (struct chunk){start, .stock = stock};
    rangemap_put(&pages->chunks, start, chunk);
    for (uint64_t at = round_up(start, SHADOW_PAGE_BYTES); at + SHADOW_PAGE_BYTES <= start + bytes;
         at += SHADOW_PAGE_BYTES)
      add_spare(pages, at);
    chunk->shadows = chunk->spare;
    pages->bytes += chunk->shadows * SHADOW_PAGE_BYTES;
  }
  return true;
}

static bool covers(struct range range, uint64_t number) {
  return number << PAGE_SHIFT >= range.start && (number + 1) << PAGE_SHIFT <= range.end;
}

static enum stock stock_for(struct range block, uint64_t number) {
  return covers(block, number) ? STOCK_INSIDE : STOCK_EDGE;
}

bool pages_hold(struct pages *pages, struct range held, struct range block, bool shares) {
  uint64_t needed[STOCK_COUNT] = {0};
  for (uint64_t number = first_number(held); number < end_number(held); number++) {
    const struct page *page = page_at(pages, number);
    if (page && page->number != number) return false;
    needed[stock_for(block, number)] += !page;
  }
  if (end_number(held) - first_number(held) > TABLE_ENTRIES ||
      !have_spare(pages, STOCK_EDGE, needed[STOCK_EDGE]) ||
      (!shares && !have_spare(pages, STOCK_INSIDE, needed[STOCK_INSIDE])))
    return false;
  bool changed = false;
  for (uint64_t number = first_number(held); number < end_number(held); number++) {
    struct page *page = page_at(pages, number);
    if (!page) {
      changed = true;
      page = NEW(struct page);
      enum stock stock = stock_for(block, number);
      *page =
          (struct page){number, shares && stock == STOCK_INSIDE ? pages->ones : take_spare(pages, stock), 0};
      if (!covers(held, number))
        DRIVER(cuMemsetD8Async, page->shadow, 0xFF, SHADOW_PAGE_BYTES, pages->stream);
      rangemap_put(&pages->by_index, number % TABLE_ENTRIES, page);
    }
    page->holders++;
  }
  if (changed) upload_entries(pages, first_number(held), end_number(held));
  return true;
}

void pages_release(struct pages *pages, struct range held) {
  bool changed = false;
  for (uint64_t number = first_number(held); number < end_number(held); number++) {
    struct page *page = page_at(pages, number);
    if (--page->holders) continue;
    changed = true;
    add_spare(pages, page->shadow);
    free(rangemap_remove(&pages->by_index, number % TABLE_ENTRIES));
  }
  if (changed) upload_entries(pages, first_number(held), end_number(held));
}

void pages_share(struct pages *pages, struct range range, uint64_t shadow) {
  struct range inside = pages_inside(range);
  if (inside.start == inside.end) return;
  for (uint64_t number = first_number(inside); number < end_number(inside); number++) {
    struct page *page = page_at(pages, number);
    add_spare(pages, page->shadow);
    page->shadow = shadow;
  }
  upload_entries(pages, first_number(inside), end_number(inside));
}

bool pages_trim(struct pages *pages) {
  bool any = false;
  for (enum stock stock = 0; stock < STOCK_COUNT; stock++) {
    size_t kept = 0;
    LIST_EACH (shadow, pages->spare[stock]) {
      const struct chunk *chunk = chunk_of(pages, *shadow);
      if (chunk->spare < chunk->shadows) pages->spare[stock].items[kept++] = *shadow;
    }
    any |= kept < pages->spare[stock].count;
    pages->spare[stock].count = kept;
  }
  RANGEMAP_EACH (entry, &pages->chunks) {
    struct chunk *chunk = entry.value;
    if (chunk->spare < chunk->shadows) continue;
    DRIVER_WAITING(cuMemFree_v2, chunk->start);
    pages->bytes -= chunk->shadows * SHADOW_PAGE_BYTES;
    free(rangemap_remove(&pages->chunks, entry.key));
  }
  return any;
}
