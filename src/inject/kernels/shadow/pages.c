#include "inject/kernels/shadow/pages.h"

#include "base/invariant.h"
#include "inject/kernels/shadow/driver.h"

#include <stdlib.h>

enum { PAGE_BYTES = 1 << PAGE_SHIFT, TABLE_ENTRIES = 1 << TABLE_BITS, TABLE_BYTES = 8 * TABLE_ENTRIES };
enum { BOTH_TABLES_BYTES = 2 * TABLE_BYTES };

// A chunk is a multiple of this many shadows, which together fill one of the driver's pages.
enum { CHUNK_STEP = 4 };
// The driver is slow to allocate and free, so a new chunk is at least this fraction of all the others.
enum { GROWTH_FRACTION = 128 };

struct page {
  uint64_t number; // its address divided by PAGE_BYTES
  uint64_t shadow;
  uint64_t holders; // the allocations that have bytes in it
};

struct chunk {
  uint64_t start;
  uint64_t shadow_count, spare_count;
  enum page_kind kind;
};

static uint64_t first_number(struct range range) { return range.start >> PAGE_SHIFT; }
static uint64_t end_number(struct range range) { return round_up(range.end, PAGE_BYTES) >> PAGE_SHIFT; }

// The page that has this number's entry in the table. It may be another page, with the same low bits.
static struct page *page_at(const struct pages *pages, uint64_t number) {
  return rangemap_get(&pages->by_index, number % TABLE_ENTRIES);
}

static uint64_t entry_for(const struct pages *pages, uint64_t number) {
  const struct page *page = page_at(pages, number);
  if (!page) page = rangemap_get(&pages->fenced, number % TABLE_ENTRIES);
  if (!page) return pages->zeros;
  uint64_t tag = (page->number >> TABLE_BITS) + 1;
  return page->shadow | tag << TAG_SHIFT;
}

static uint32_t upload(const struct pages *pages, uint64_t index, const uint64_t *entries, uint64_t count) {
  uint64_t address = pages->table + index * sizeof *entries;
  uint32_t result = transfers_write(pages->transfers, address, entries, count * sizeof *entries);
  if (result || !pages->uses_second_table) return result;
  return transfers_write(pages->transfers, address + SECOND_TABLE_OFFSET, entries, count * sizeof *entries);
}

// A kernel may read the halves of the table's address on either side of a switch, so only one may differ.
bool pages_use_second_table(struct pages *pages) {
  pages->uses_second_table = pages->table >> 32 == (pages->table + SECOND_TABLE_OFFSET) >> 32;
  return pages->uses_second_table;
}

static void fill_shadow(const struct pages *pages, uint64_t shadow, enum fill_value value) {
  transfers_fill(pages->transfers, (struct range){shadow, shadow + SHADOW_PAGE_BYTES}, value);
}

// Brings the device's entries for these page numbers up to date. They may wrap round the table's end.
static uint32_t upload_entries(const struct pages *pages, uint64_t first, uint64_t end) {
  while (first < end) {
    uint64_t index = first % TABLE_ENTRIES;
    uint64_t count = least_of(end - first, TABLE_ENTRIES - index);
    uint64_t *entries = memory_zeroed(count * sizeof *entries);
    for (uint64_t i = 0; i < count; i++) entries[i] = entry_for(pages, first + i);
    uint32_t result = upload(pages, index, entries, count);
    free(entries);
    if (result) return result;
    first += count;
  }
  return 0;
}

// The driver often puts the program's next allocation right after one of ours. With no entry, a store before
// its start would be taken for one to the driver's memory, and would damage ours unnoticed.
void pages_fence_off(struct pages *pages, struct range own) {
  struct range inside = pages_inside(own);
  if (range_is_empty(inside)) return;
  for (uint64_t number = first_number(inside); number < end_number(inside); number++) {
    struct page *page = NEW(struct page);
    *page = (struct page){.number = number, .shadow = pages->zeros};
    free(rangemap_put(&pages->fenced, number % TABLE_ENTRIES, page));
  }
  upload_entries(pages, first_number(inside), end_number(inside));
}

// For memory that is about to go back to the driver.
static void remove_fence(struct pages *pages, struct range own) {
  struct range inside = pages_inside(own);
  if (range_is_empty(inside)) return;
  for (uint64_t number = first_number(inside); number < end_number(inside); number++)
    free(rangemap_remove(&pages->fenced, number % TABLE_ENTRIES));
  upload_entries(pages, first_number(inside), end_number(inside));
  transfers_wait(pages->transfers);
}

uint32_t pages_set_up(struct pages *pages, struct transfers *transfers, uint64_t *work) {
  // There are two shared shadows, and the third leaves room to align them.
  uint64_t start;
  uint64_t bytes = round_up(3 * SHADOW_PAGE_BYTES + BOTH_TABLES_BYTES + WORK_BYTES, PAGE_BYTES);
  uint32_t result = DRIVER(cuMemAlloc_v2, WORD(&start), bytes);
  if (result) return result;
  pages->transfers = transfers;
  pages->summary.transfers = transfers;
  pages->zeros = round_up(start, SHADOW_PAGE_BYTES);
  pages->ones = pages->zeros + SHADOW_PAGE_BYTES;
  pages->table = pages->ones + SHADOW_PAGE_BYTES;
  *work = pages->table + BOTH_TABLES_BYTES;

  fill_shadow(pages, pages->zeros, FILL_UNUSABLE);
  fill_shadow(pages, pages->ones, FILL_WRITTEN);
  result = upload_entries(pages, 0, TABLE_ENTRIES);
  if (result) return result;
  // A faulty access is sent to the zeros or the sink, and a called function may check that address again.
  pages_fence_off(pages, (struct range){start, *work + WORK_ZEROS});
  pages_fence_off(pages, (struct range){*work + WORK_SUM, start + bytes});
  return 0;
}

void pages_free(struct pages *pages) {
  rangemap_free(&pages->by_index, free);
  rangemap_free(&pages->fenced, free);
  rangemap_free(&pages->chunks, free);
  for (size_t kind = 0; kind < PAGE_KIND_COUNT; kind++) free(pages->spare[kind].items);
}

struct range pages_inside(struct range range) {
  struct range inside = {round_up(range.start, PAGE_BYTES), range.end / PAGE_BYTES * PAGE_BYTES};
  if (range_is_empty(inside)) return (struct range){range.end, range.end};
  return inside;
}

static struct chunk *chunk_of(const struct pages *pages, uint64_t shadow) {
  return rangemap_at_or_below(&pages->chunks, shadow).value;
}

static struct range range_of(const struct chunk *chunk) {
  return (struct range){chunk->start,
                        chunk->start + round_up(chunk->shadow_count, CHUNK_STEP) * SHADOW_PAGE_BYTES};
}

bool pages_hold_address(const struct pages *pages, uint64_t address) {
  const struct page *page = page_at(pages, address >> PAGE_SHIFT);
  return page && page->number == address >> PAGE_SHIFT;
}

bool pages_own(const struct pages *pages, uint64_t address) {
  if (address >= pages->zeros && address < pages->table + BOTH_TABLES_BYTES + WORK_BYTES) return true;
  if (summary_owns(&pages->summary, address)) return true;
  const struct chunk *chunk = chunk_of(pages, address);
  return chunk && address < range_of(chunk).end;
}

static bool is_unused(const struct chunk *chunk) { return chunk->spare_count == chunk->shadow_count; }

static bool is_shared(const struct pages *pages, uint64_t shadow) {
  return shadow == pages->zeros || shadow == pages->ones;
}

// The last to be added is the first to be taken. Callers add the highest first, so that neighbouring pages
// get neighbouring shadows, which one call can fill.
static void add_spare(struct pages *pages, uint64_t shadow) {
  if (is_shared(pages, shadow)) return;
  struct chunk *chunk = chunk_of(pages, shadow);
  ASSERT_OR_RETURN(chunk);
  *LIST_ADD(pages->spare[chunk->kind]) = shadow;
  chunk->spare_count++;
}

static uint64_t take_spare(struct pages *pages, enum page_kind kind) {
  ASSERT_OR_RETURN(pages->spare[kind].count, pages->ones);
  pages->spare[kind].count--;
  uint64_t shadow = pages->spare[kind].items[pages->spare[kind].count];
  chunk_of(pages, shadow)->spare_count--;
  return shadow;
}

static bool add_chunk(struct pages *pages, enum page_kind kind, uint64_t shadow_count) {
  uint64_t bytes = round_up(shadow_count, CHUNK_STEP) * SHADOW_PAGE_BYTES;
  uint64_t start;
  if (DRIVER_WAITING(cuMemAlloc_v2, WORD(&start), bytes)) return false;
  struct chunk *chunk = NEW(struct chunk);
  chunk->start = start;
  chunk->kind = kind;
  rangemap_put(&pages->chunks, start, chunk);

  // A shadow is aligned to its size, as the low bits of an entry hold its tag.
  uint64_t first = round_up(start, SHADOW_PAGE_BYTES);
  for (uint64_t end = round_down(start + bytes, SHADOW_PAGE_BYTES); end > first; end -= SHADOW_PAGE_BYTES)
    add_spare(pages, end - SHADOW_PAGE_BYTES);
  chunk->shadow_count = chunk->spare_count;
  pages->chunk_bytes += chunk->shadow_count * SHADOW_PAGE_BYTES;
  pages_fence_off(pages, range_of(chunk));
  return true;
}

static void remove_chunk(struct pages *pages, struct chunk *chunk) {
  DRIVER_WAITING(cuMemFree_v2, chunk->start);
  pages->chunk_bytes -= chunk->shadow_count * SHADOW_PAGE_BYTES;
  free(rangemap_remove(&pages->chunks, chunk->start));
}

// Makes sure that this many shadows are spare. False if the device has no room.
static bool reserve(struct pages *pages, enum page_kind kind, uint64_t count) {
  uint64_t growth = pages->chunk_bytes / SHADOW_PAGE_BYTES / GROWTH_FRACTION;
  while (pages->spare[kind].count < count) {
    uint64_t lacking = count - pages->spare[kind].count;
    if (growth > lacking && add_chunk(pages, kind, growth)) continue;
    if (!add_chunk(pages, kind, lacking)) return false;
  }
  return true;
}

static bool covers_page(struct range range, uint64_t number) {
  return number << PAGE_SHIFT >= range.start && (number + 1) << PAGE_SHIFT <= range.end;
}

static enum page_kind kind_of_page(struct range allocation, uint64_t number) {
  return covers_page(allocation, number) ? PAGE_INSIDE : PAGE_AT_EDGE;
}

static bool gets_own_shadow(enum page_kind kind, enum sharing sharing) {
  return sharing == SHARE_NO_PAGES || (sharing == SHARE_INSIDE_PAGES && kind == PAGE_AT_EDGE);
}

// Gets all that pages_hold needs, so that it cannot fail half way.
static bool prepare_to_hold(struct pages *pages, struct range padded, struct range allocation,
                            enum sharing sharing) {
  if (end_number(padded) - first_number(padded) > TABLE_ENTRIES) return false;
  uint64_t needed[PAGE_KIND_COUNT] = {0};
  for (uint64_t number = first_number(padded); number < end_number(padded); number++) {
    const struct page *page = page_at(pages, number);
    if (page && page->number != number) return false;
    if (!page) needed[kind_of_page(allocation, number)]++;
  }
  for (enum page_kind kind = 0; kind < PAGE_KIND_COUNT; kind++)
    if (gets_own_shadow(kind, sharing) && !reserve(pages, kind, needed[kind])) return false;
  return true;
}

static struct page *add_page(struct pages *pages, uint64_t number, enum page_kind kind,
                             enum sharing sharing) {
  struct page *page = NEW(struct page);
  page->number = number;
  page->shadow = gets_own_shadow(kind, sharing) ? take_spare(pages, kind) : pages->ones;
  rangemap_put(&pages->by_index, number % TABLE_ENTRIES, page);
  return page;
}

bool pages_hold(struct pages *pages, struct range padded, struct range allocation, enum sharing sharing) {
  if (!prepare_to_hold(pages, padded, allocation, sharing)) return false;
  for (uint64_t number = first_number(padded); number < end_number(padded); number++) {
    struct page *page = page_at(pages, number);
    if (!page) {
      pages->has_unpublished = true;
      page = add_page(pages, number, kind_of_page(allocation, number), sharing);
      // The rest of the page may be anyone's, so accesses to it must pass.
      if (!covers_page(padded, number) && !is_shared(pages, page->shadow))
        fill_shadow(pages, page->shadow, FILL_WRITTEN);
    }
    page->holders++;
  }
  return true;
}

void pages_publish(struct pages *pages, struct range padded) {
  if (pages->has_unpublished) upload_entries(pages, first_number(padded), end_number(padded));
  pages->has_unpublished = false;
}

void pages_release(struct pages *pages, struct range padded) {
  bool has_removed_pages = false;
  for (uint64_t end = end_number(padded); end > first_number(padded); end--) {
    uint64_t number = end - 1;
    struct page *page = page_at(pages, number);
    ASSERT_OR_RETURN(page && page->number == number);
    page->holders--;
    if (page->holders) continue;
    has_removed_pages = true;
    add_spare(pages, page->shadow);
    free(rangemap_remove(&pages->by_index, number % TABLE_ENTRIES));
  }
  if (has_removed_pages) upload_entries(pages, first_number(padded), end_number(padded));
  summary_lower(&pages->summary, padded);
}

void pages_share(struct pages *pages, struct range range, uint64_t shadow) {
  struct range inside = pages_inside(range);
  if (range_is_empty(inside)) return;
  for (uint64_t end = end_number(inside); end > first_number(inside); end--) {
    uint64_t number = end - 1;
    struct page *page = page_at(pages, number);
    ASSERT_OR_RETURN(page && page->number == number);
    add_spare(pages, page->shadow);
    page->shadow = shadow;
  }
  upload_entries(pages, first_number(inside), end_number(inside));
  if (shadow != pages->ones) summary_lower(&pages->summary, inside);
}

bool pages_share_all(struct pages *pages) {
  bool has_changed = false;
  RANGEMAP_EACH (entry, &pages->by_index) {
    struct page *page = entry.value;
    if (is_shared(pages, page->shadow)) continue;
    add_spare(pages, page->shadow);
    page->shadow = pages->ones;
    upload_entries(pages, page->number, page->number + 1);
    has_changed = true;
  }
  return has_changed;
}

// 0 if the page is not in the table, or shares its shadow.
static uint64_t own_shadow_of(const struct pages *pages, uint64_t number) {
  const struct page *page = page_at(pages, number);
  if (!page || page->number != number || is_shared(pages, page->shadow)) return 0;
  return page->shadow;
}

struct shadowed_run pages_first_run(const struct pages *pages, struct range range) {
  if (range_is_empty(range)) return (struct shadowed_run){0};
  uint64_t first = first_number(range);
  while (first < end_number(range) && !own_shadow_of(pages, first)) first++;
  if (first == end_number(range)) return (struct shadowed_run){0};

  uint64_t shadow = own_shadow_of(pages, first);
  // Chunks may touch, but the driver refuses a fill or a copy that goes from one into the next.
  const struct chunk *chunk = chunk_of(pages, shadow);
  uint64_t chunks_end = round_up(chunk->start, SHADOW_PAGE_BYTES) + chunk->shadow_count * SHADOW_PAGE_BYTES;
  uint64_t limit = least_of(end_number(range), first + (chunks_end - shadow) / SHADOW_PAGE_BYTES);
  uint64_t end = first + 1;
  while (end < limit && own_shadow_of(pages, end) == shadow + (end - first) * SHADOW_PAGE_BYTES) end++;
  uint64_t base = first << PAGE_SHIFT;
  struct shadowed_run run = {.memory = range_overlap(range, (struct range){base, end << PAGE_SHIFT})};
  run.shadow.start = shadow + (run.memory.start - base) / BYTES_OF_A_SHADOW_BYTE;
  run.shadow.end = shadow + round_up(run.memory.end - base, BYTES_OF_A_SHADOW_BYTE) / BYTES_OF_A_SHADOW_BYTE;
  return run;
}

bool pages_trim(struct pages *pages) {
  transfers_wait(pages->transfers);
  for (size_t kind = 0; kind < PAGE_KIND_COUNT; kind++) {
    size_t kept = 0;
    LIST_EACH (shadow, pages->spare[kind])
      if (!is_unused(chunk_of(pages, *shadow))) pages->spare[kind].items[kept++] = *shadow;
    pages->spare[kind].count = kept;
  }
  size_t chunks_before = pages->chunks.count;
  RANGEMAP_EACH (entry, &pages->chunks) {
    if (!is_unused(entry.value)) continue;
    remove_fence(pages, range_of(entry.value));
    remove_chunk(pages, entry.value);
  }
  return pages->chunks.count < chunks_before;
}

// An entry without a tag is that of a page that is not ours, and the shadow of all ones lets every access by.
void pages_allow_everything(const struct pages *pages) {
  static uint64_t entries[4096];
  for (size_t i = 0; i < COUNT_OF(entries); i++) entries[i] = pages->ones;
  for (uint64_t index = 0; index < TABLE_ENTRIES; index += COUNT_OF(entries))
    upload(pages, index, entries, COUNT_OF(entries));
}

void pages_give_up_chunks(struct pages *pages) {
  RANGEMAP_EACH (entry, &pages->chunks) remove_chunk(pages, entry.value);
}
