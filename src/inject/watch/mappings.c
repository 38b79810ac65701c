#include "inject/watch/mappings.h"

#include "inject/watch/copies.h"
#include "inject/watch/launches.h"
#include "inject/watch/seals.h"

#include <search.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_MAPPINGS = 1 << 22, ENDED_COUNT = 256 };

// A mapping stays at its place in the table, so threads can translate addresses without the lock.
static struct table {
  struct mapping mappings[MOST_MAPPINGS];
  uint32_t unused_numbers[MOST_MAPPINGS];
} * table;
static uint32_t used_count, unused_count;
static void *by_address; // a tree of the live ones

static struct mapping ended[ENDED_COUNT];
static size_t ended_count;

static bool has_two_memories, has_unlocated;
static int64_t the_device = -1;

bool mappings_have_two_memories(void) { return has_two_memories; }

// Ranges that overlap compare as equal.
static int compare(const void *left, const void *right) {
  const struct mapping *a = left;
  const struct mapping *b = right;
  if (a->end <= b->start) return -1;
  return a->start >= b->end;
}

static struct mapping *overlapping(uintptr_t start, uintptr_t end) {
  struct mapping **node = tfind(&(struct mapping){.start = start, .end = end}, &by_address, compare);
  return node ? *node : NULL;
}

const struct mapping *mappings_find(uintptr_t host) { return overlapping(host, host + 1); }

struct mapping *mappings_find_to_change(uintptr_t host) {
  return overlapping(host, host + 1);
}

const struct mapping *mappings_find_ended(uintptr_t host) {
  for (size_t age = 1; age <= MIN(ended_count, (size_t)ENDED_COUNT); age++) {
    const struct mapping *mapping = &ended[(ended_count - age) % ENDED_COUNT];
    if (mapping->start <= host && host < mapping->end) return mapping;
  }
  return NULL;
}

const struct mapping *mappings_next(const struct mapping *previous) {
  for (uint32_t number = previous ? previous->number + 1 : 0; number < used_count; number++)
    if (table->mappings[number].is_live) return &table->mappings[number];
  return NULL;
}

uintptr_t mappings_host_address(uintptr_t address) {
  cell state = shadow_cell(address);
  if (!(state & CELL_DEVICE_COPY)) return address;
  const struct mapping *mapping = &table->mappings[state >> CELL_FLAG_BITS];
  return address - mapping->device_start + mapping->start;
}

static void exempt(uintptr_t start, uintptr_t end) {
  shadow_change_some(start, end, CELL_MAPPED, CELL_LASTING, CELL_EXEMPT);
}

static uintptr_t device_end(const struct mapping *mapping) {
  return mapping->device_start + (mapping->end - mapping->start);
}

static void locate(struct mapping *mapping, uintptr_t device_start) {
  if (!device_start || device_start == mapping->start) return;
  if (!shadow_cover(device_start, device_start + (mapping->end - mapping->start))) return;
  mapping->device_start = device_start;
  shadow_change(device_start, device_end(mapping), 0, mapping->number << CELL_FLAG_BITS | CELL_DEVICE_COPY);
  bool cells_line_up = (device_start - mapping->start) % CELL_BYTES == 0;
  if (!cells_line_up) exempt(mapping->start, mapping->end);
}

void mappings_locate(void *(*device_address)(const void *host, int device)) {
  has_two_memories = true;
  if (!has_unlocated) return;
  has_unlocated = false;
  for (uint32_t number = 0; number < used_count; number++) {
    struct mapping *mapping = &table->mappings[number];
    if (!mapping->is_live || mapping->device_start) continue;
    locate(mapping, (uintptr_t)device_address((const void *)mapping->start, (int)MAX(the_device, 0)));
    if (!mapping->device_start) exempt(mapping->start, mapping->end);
  }
}

// Sealing reads a mapping's memory, which a faulty section may run past. This asks the kernel to read a byte
// of each page, so that such a page raises no signal.
static bool is_readable(uintptr_t start, uintptr_t end) {
  enum { SMALLEST_PAGE = 4096, BATCH = 64 };
  while (start < end) {
    struct iovec pages[BATCH];
    char bytes[BATCH];
    size_t count = 0;
    for (; count < BATCH && start < end; start += SMALLEST_PAGE - start % SMALLEST_PAGE)
      pages[count++] = (struct iovec){(void *)start, 1};
    if (process_vm_readv(getpid(), &(struct iovec){bytes, count}, 1, pages, count, 0) != (ssize_t)count)
      return false;
  }
  return true;
}

void mappings_forget_unreadable(void) {
  for (const struct mapping *mapping = mappings_next(NULL); mapping; mapping = mappings_next(mapping))
    if (!is_readable(mapping->start, mapping->start + 1))
      shadow_forget(mapping->start, mapping->end - mapping->start);
}

// Gives a new mapping its cells. One that the mapping fills only in part may belong to a neighbour too.
static void make_cells(struct mapping *mapping, bool is_filled) {
  const struct mapping *earlier = mappings_find_ended(mapping->start);
  mapping->is_filled = is_filled;
  mapping->is_over_old_results = !is_filled && earlier && !earlier->is_filled;
  if (!is_filled && !is_readable(mapping->start, mapping->end)) {
    shadow_change(mapping->start, mapping->end, 0, CELL_MAPPED | CELL_EXEMPT);
    recorder->note_gap("the host memory of a mapping could not be read");
    return;
  }
  if (!is_filled)
    shadow_change(mapping->start, mapping->end, 0, CELL_MAPPED | CELL_UNSET | CELL_UNSEALED);
  else if (!overwrites_map_again(mapping, earlier))
    shadow_change(mapping->start, mapping->end, 0, CELL_MAPPED);
  for (uintptr_t at = mapping->start; !is_filled && at < mapping->end; at += BLOCK_BYTES - at % BLOCK_BYTES)
    seals_request(shadow_chunk(at), at);
  shadow_change(mapping->start, mapping->start + 1, ~(cell)0, CELL_EDGE);
  shadow_change(mapping->end - 1, mapping->end, ~(cell)0, CELL_EDGE);
  if (mapping->start % CELL_BYTES) exempt(mapping->start, mapping->start + 1);
  if (mapping->end % CELL_BYTES) exempt(mapping->end - 1, mapping->end);
}

static uint64_t construct_of(const struct event *event) {
  return (uint64_t)event->thread << 32 | event->mapping.construct;
}

// LLVM's names read ";variable;file;line;column;;".
static void copy_name(struct mapping *mapping, const char *name) {
  if (name && *name == ';') name++;
  for (size_t i = 0; name && name[i] && name[i] != ';' && i + 1 < sizeof mapping->name; i++)
    mapping->name[i] = name[i];
}

// GCC gives a structure's members no position. But a data directive has no implicit items, so if its text
// lists only one variable that is copied in this way, this is the one.
static struct clause_position position_of(const struct mapping_event *item) {
  if (item->position.number || (item->mode & MAPPING_COMPUTES)) return item->position;
  return (struct clause_position){item->copies & (COPIES_TO_DEVICE | COPIES_TO_HOST), 1, 1};
}

static void create(const struct watched_item *item, uintptr_t start, uintptr_t end) {
  if (!table) table = watch_reserve(sizeof *table);
  if (!table || !seals_prepare() || !shadow_cover(start, end)) return;
  if (!unused_count && used_count == MOST_MAPPINGS) {
    watch_stop("the program has too many mappings");
    return;
  }
  uint32_t number = unused_count ? table->unused_numbers[--unused_count] : used_count++;
  struct mapping *mapping = &table->mappings[number];
  *mapping = (struct mapping){.start = start,
                              .end = end,
                              .presence = presence_begin(&item->event),
                              .made_by = construct_of(&item->event),
                              .stack = item->event.stack,
                              .number = number,
                              .position = position_of(&item->event.mapping),
                              .is_openmp = item->is_openmp,
                              .is_declared = item->event.mapping.mode & MAPPING_PERMANENT,
                              .is_live = true};
  copy_name(mapping, item->name);
  if (!tsearch(mapping, &by_address, compare)) watch_stop("there was no memory to follow them with");
  has_unlocated = true;
  make_cells(mapping, mapping->is_declared || (item->event.mapping.copies & COPIES_TO_DEVICE));
}

// What is stale on the host stays so. Nothing else does.
static void end_mapping(struct mapping *mapping, uint32_t stack) {
  overwrites_end(mapping);
  shadow_change(mapping->start, mapping->end, ~(cell)CELL_LASTING, 0);
  if (mapping->device_start) shadow_change(mapping->device_start, device_end(mapping), 0, 0);
  tdelete(mapping, &by_address, compare);
  mapping->is_live = false;
  mapping->unmap_stack = stack;
  ended[ended_count++ % ENDED_COUNT] = *mapping;
  table->unused_numbers[unused_count++] = mapping->number;
}

static void map(const struct watched_item *item, uintptr_t start, uintptr_t end) {
  unsigned mode = item->event.mapping.mode;
  struct mapping *mapping = overlapping(start, end);
  if (!mapping) {
    if (!(mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED))) create(item, start, end);
    return;
  }
  if (mode & MAPPING_PERMANENT) return;
  bool fits = mapping->start <= start && end <= mapping->end;
  if (!fits && !(mode & MAPPING_IMPLICIT)) {
    watch_stop("a mapping overlaps another without fitting inside it");
    return;
  }
  presence_enter(&mapping->presence, &item->event);
  bool is_new = mapping->made_by == construct_of(&item->event); // as for the members of a structure
  if ((item->event.mapping.copies & COPIES_TO_DEVICE) &&
      (is_new || (item->event.mapping.copies & COPIES_ALWAYS)))
    copies_make(mapping, item, start, end);
}

static void unmap(const struct watched_item *item, uintptr_t start, uintptr_t end) {
  struct mapping *mapping = overlapping(start, end);
  bool ends = mapping && !mapping->is_declared && presence_leave(&mapping->presence, &item->event);
  // A member is copied if its structure is about to go, or an earlier item of the directive has removed that.
  bool is_member = item->event.mapping.mode & MAPPING_UNCOUNTED;
  bool is_last =
      !mapping || ends || (is_member && mapping->presence.dynamic + mapping->presence.structured <= 1);
  if ((item->event.mapping.copies & COPIES_TO_HOST) &&
      (is_last || (item->event.mapping.copies & COPIES_ALWAYS)))
    copies_make(mapping, item, start, end);
  if (ends) end_mapping(mapping, item->event.stack);
}

static void apply(const struct watched_item *item) {
  const struct mapping_event *range = &item->event.mapping;
  if (!(range->mode & MAPPING_PERMANENT)) {
    if (the_device < 0) the_device = (int64_t)range->device;
    if (the_device != (int64_t)range->device) watch_stop("the program uses several devices");
  }
  if (!watch_is_on()) return;
  uintptr_t start = range->address;
  uintptr_t end = start + range->bytes;
  if (item->event.head.type == EVENT_MAP)
    map(item, start, end);
  else if (item->event.head.type == EVENT_UNMAP)
    unmap(item, start, end);
  else if (item->event.mapping.copies)
    copies_make(overlapping(start, end), item, start, end);
  if (range->mode & (MAPPING_DESCRIPTOR | MAPPING_ASSOCIATED)) exempt(start, end);
}

void mappings_apply(const struct watched_item *item) {
  if (!watch_is_on()) return;
  if (item->follows_kernel) {
    launches_defer(item);
    return;
  }
  if (!item->is_async) copies_finish();
  watch_lock();
  apply(item);
  watch_unlock();
}

bool mappings_accept_overwrite(uintptr_t host) {
  watch_lock();
  struct mapping *mapping = overlapping(host, host + 1);
  bool is_accepted = mapping && overwrites_accept(mapping);
  watch_unlock();
  return is_accepted;
}

void mappings_exempt(uint64_t address, uint64_t bytes) {
  if (!watch_is_on()) return;
  watch_lock();
  exempt(address, address + bytes);
  watch_unlock();
}

void mappings_exempt_whole(uint64_t address) {
  if (!watch_is_on()) return;
  watch_lock();
  const struct mapping *mapping = mappings_find(address);
  bool is_exempt = mapping && mapping->is_exempt;
  if (mapping && !is_exempt) {
    table->mappings[mapping->number].is_exempt = true;
    exempt(mapping->start, mapping->end);
    recorder->note_gap(
        "the program takes the device address of some data, through which that may change unseen");
  }
  watch_unlock();
}
