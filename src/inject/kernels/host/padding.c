#include "inject/kernels/host/padding.h"

#include "inject/kernels/host/guards.h"

#include <stdlib.h>
#include <string.h>

// The driver rounds a small allocation up to the first step, and a large one to a whole page.
enum { SMALL_STEP = 512, PAGE_BYTES = 1 << PAGE_SHIFT, LEAST_LARGE_BYTES = PAGE_BYTES / 2 };

// A few large allocations must not use up what would pad a great many small ones. So padding that costs more
// than CHEAP_BYTES has to leave the last part of the budget.
enum { BUDGET_BYTES = 256 << 20, KEPT_FOR_CHEAP_BYTES = 64 << 20, CHEAP_BYTES = 4096 };

// The device memory that an allocation takes. Outside pools, a small one never lies across two pages.
static uint64_t footprint(enum allocation_kind kind, uint64_t bytes) {
  uint64_t rounded = round_up(bytes, SMALL_STEP);
  if (!bytes || kind == ALLOCATION_STREAM_ORDERED) return rounded;
  if (rounded > LEAST_LARGE_BYTES) return round_up(rounded, PAGE_BYTES);
  return PAGE_BYTES / (PAGE_BYTES / rounded);
}

static uint64_t cost_of(enum allocation_kind kind, uint64_t bytes, uint64_t padded_bytes) {
  uint64_t cost = footprint(kind, padded_bytes) - footprint(kind, bytes);
  if (bytes > PAGE_BYTES) return cost;
  // Up to this size, smaller allocations would have filled the rest of its page.
  return greatest_of(cost, round_up(padded_bytes, SMALL_STEP) - round_up(bytes, SMALL_STEP));
}

uint64_t padding_unspent(const struct context *context) {
  return BUDGET_BYTES - least_of(context->padding_cost, BUDGET_BYTES);
}

bool padding_has_room_for(const struct context *context, uint64_t cost) {
  if (cost > CHEAP_BYTES) cost += KEPT_FOR_CHEAP_BYTES;
  return cost <= padding_unspent(context);
}

bool padding_is_affordable(const struct context *context, enum allocation_kind kind, uint64_t bytes,
                           uint64_t padded_bytes) {
  return padding_has_room_for(context, cost_of(kind, bytes, padded_bytes));
}

uint64_t padding_choose_size(const struct context *context, enum allocation_kind kind, uint64_t bytes) {
  // By asking for all that the driver would round up to, we know that nothing else lies there.
  uint64_t whole_pages = round_up(bytes + LEAST_PADDING, PAGE_BYTES);
  if (bytes >= LEAST_LARGE_BYTES && padding_is_affordable(context, kind, bytes, whole_pages))
    return whole_pages;
  // A few bytes more could keep a second allocation out of its page, at a cost that cannot be known.
  if (bytes >= LEAST_LARGE_BYTES && kind != ALLOCATION_STREAM_ORDERED) return bytes;
  uint64_t least = round_up(bytes + LEAST_PADDING, SMALL_STEP);
  return padding_is_affordable(context, kind, bytes, least) ? least : bytes;
}

void padding_charge(struct allocation *allocation) {
  allocation->padding_cost = cost_of(allocation->kind, allocation->bytes, allocation->padded_bytes);
  allocation->context->padding_cost += allocation->padding_cost;
}

void padding_refund(struct allocation *allocation) {
  allocation->context->padding_cost -= allocation->padding_cost;
  allocation->padding_cost = 0;
}

// An IPC handle has no room for the size, and the importer may belong to another run of gputally.
struct size_note {
  uint64_t bytes;
  uint64_t check; // it tells a note from the program's own data
};
_Static_assert(sizeof(struct size_note) == SIZE_NOTE_BYTES, "the guards leave it this much room");

static uint64_t check_for(uint64_t bytes, uint64_t padded_bytes) {
  static const uint64_t magic = 0x796C6C6174757067; // "gputally"
  return magic ^ (bytes << 20) ^ padded_bytes;
}

static struct range note_in(struct range padded) {
  uint64_t start = padded.end - GUARD_BYTES;
  return (struct range){start, start + SIZE_NOTE_BYTES};
}

void padding_publish_size(struct allocation *allocation) {
  if (!allocation_is_padded(allocation) || allocation->kind == ALLOCATION_PINNED) return;
  struct context *context = allocation->context;
  struct size_note note = {allocation->bytes, check_for(allocation->bytes, allocation->padded_bytes)};
  uint64_t address = note_in(allocation_padded_range(allocation)).start;
  allocation->has_size_note = true;
  context_enter(context);
  transfers_write(context->shadow.transfers, address, &note, sizeof note);
  context_leave(context);
}

struct import {
  uint64_t bytes, padded_bytes;
};

static struct rangemap imports; // by start

void padding_note_import(uint64_t start) {
  padding_forget_import(start);
  const struct context *context = contexts_current();
  uint64_t padded_bytes = 0;
  if (!context || DRIVER(cuPointerGetAttribute, WORD(&padded_bytes), ABI_POINTER_RANGE_SIZE, start)) return;
  if (padded_bytes <= LEAST_PADDING) return;

  struct range padded = {start, start + padded_bytes};
  const uint8_t *found = transfers_read(context->shadow.transfers, note_in(padded));
  if (!found) return;
  struct size_note note;
  memcpy(&note, found, sizeof note);
  if (note.check != check_for(note.bytes, padded_bytes) || note.bytes > padded_bytes - LEAST_PADDING) return;
  struct import *import = NEW(struct import);
  *import = (struct import){note.bytes, padded_bytes};
  rangemap_put(&imports, start, import);
}

void padding_forget_import(uint64_t start) { free(rangemap_remove(&imports, start)); }

// A context's end closes its imports unseen, so the driver is asked whether this one is still there.
struct range padding_import_at(uint64_t address) {
  struct rangemap_entry entry = rangemap_at_or_below(&imports, address);
  const struct import *import = entry.value;
  if (!import || address >= entry.key + import->padded_bytes) return (struct range){0};
  uint64_t padded_bytes = 0;
  DRIVER(cuPointerGetAttribute, WORD(&padded_bytes), ABI_POINTER_RANGE_SIZE, entry.key);
  if (padded_bytes != import->padded_bytes) return (struct range){0};
  return (struct range){entry.key, entry.key + import->bytes};
}
