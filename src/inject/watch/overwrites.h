// Copies that go the wrong way: they replace the newer value with the older. All here needs the lock.
//
// Such a cell is stale on both sides. A read by the side that sent the copy is always a fault. The side that
// received it may have wanted just that, as when a benchmark restores its input. So its read is a fault only
// if the copy had another purpose.
#pragma once

#include "inject/watch/shadow.h"

struct mapping;

enum { CELL_OVERWRITTEN = CELL_HOST_STALE | CELL_DEVICE_STALE };
static inline bool cell_is_overwritten(cell state) { return (state & CELL_OVERWRITTEN) == CELL_OVERWRITTEN; }

// Each mapping has one, for the latest such copy. It starts zeroed.
struct overwrite {
  uintptr_t start, end; // all of the mapping's overwritten cells lie between these
  uint32_t stack;
  bool is_to_device, has_other_purpose;
  // Where the copy made the mapping: the earlier mapping, whose result was discarded. Otherwise zero.
  struct {
    uint32_t stack, unmap_stack;
    struct clause_position position;
  } earlier;
};

// Makes the copy if it overwrites anything, and says whether it did.
bool overwrites_copy(struct mapping *mapping, const struct watched_item *item, uintptr_t start,
                     uintptr_t end);

// For a new mapping that is filled from the host, where `earlier` has ended. Gives it its cells if the
// earlier one's result is still missing from the host, and says whether it did.
bool overwrites_map_again(struct mapping *mapping, const struct mapping *earlier);

// This thread reads an overwritten cell. True if that shows the copy to have been meant; it is then
// forgotten.
bool overwrites_accept(struct mapping *mapping);

// For a mapping that ends. Clears the cells that are stale only on the device, and those of a copy to the
// host that may have been meant.
void overwrites_end(struct mapping *mapping);
