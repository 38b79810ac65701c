#include "inject/watch/overwrites.h"

#include "inject/watch/copies.h"
#include "inject/watch/mappings.h"
#include "inject/watch/seals.h"

#include <string.h>
#include <sys/param.h>

// Neighbouring cells that are stale on the same sides.
struct run {
  uintptr_t start, end;
  uintptr_t limit; // of the range that it is part of
  cell stale;      // their flags of CELL_OVERWRITTEN
};

static struct run run_from(uintptr_t start, uintptr_t limit) {
  struct run run = {start, shadow_cell_start(start), limit, shadow_cell(start) & CELL_OVERWRITTEN};
  while (run.end < limit && (shadow_cell(run.end) & CELL_OVERWRITTEN) == run.stale) run.end += CELL_BYTES;
  return run;
}

static struct run run_after(struct run run) { return run_from(run.end, run.limit); }

// The flags that any cell of a mapping's range has. Most copies need only this quick look.
static cell flags_in(uintptr_t start, uintptr_t end) {
  cell flags = 0;
  for (uintptr_t at = start, next; at < end; at = next) {
    next = MIN(at - at % CHUNK_BYTES + CHUNK_BYTES, end);
    size_t count = shadow_index(next - 1) + 1 - shadow_index(at);
    flags |= shadow_summarise(&shadow_chunk(at)->cells[shadow_index(at)], count).in_any;
  }
  return flags;
}

static void forget(struct overwrite *overwrite) {
  for (struct run run = run_from(overwrite->start, overwrite->end); run.start < run.limit;
       run = run_after(run))
    if (run.stale == CELL_OVERWRITTEN) shadow_change(run.start, run.end, CELL_LASTING, 0);
  *overwrite = (struct overwrite){0};
}

// Seals what the host has written, before a copy from the device replaces it. A device with memory of its own
// may not have been located yet. Nothing has run there then, so it has what the host had before the write.
static void seal_before_copy(const struct mapping *mapping, const struct watched_item *item, struct run run) {
  for (uintptr_t host = run.start; host < run.end; host += CELL_BYTES) {
    if (!(shadow_cell(host) & CELL_UNSEALED)) continue;
    uint32_t *other_value = &shadow_chunk(host)->other_values[shadow_index(host)];
    uint32_t after_copy = *other_value;
    if (!item->has_own_memory) {
      memcpy(&after_copy, (const void *)host, CELL_BYTES);
    } else {
      if (mapping->device_start)
        memcpy(&after_copy, (const void *)(host - mapping->start + mapping->device_start), CELL_BYTES);
      memcpy(other_value, (const void *)host, CELL_BYTES);
    }
    seals_make(host, after_copy);
  }
}

// A copy that also brings newer values was made for those. That is not assumed of a small structure, whose
// other members may be reset by the way.
static bool has_other_purpose(cell flags, size_t bytes) {
  enum { LARGEST_STRUCTURE = 512 };
  return cell_is_overwritten(flags) && bytes > LARGEST_STRUCTURE;
}

bool overwrites_copy(struct mapping *mapping, const struct watched_item *item, uintptr_t start,
                     uintptr_t end) {
  // A cell that is copied only in part may have its newer bytes outside the range. And LLVM's construct has
  // made its copies, and may have freed its memory, by the time that they are applied here.
  bool is_late = item->has_own_memory && (item->event.mapping.mode & MAPPING_COMPUTES) &&
                 item->event.head.type == EVENT_UNMAP;
  if ((start | end) % CELL_BYTES || start < mapping->start || end > mapping->end || is_late) return false;
  bool is_to_device = copies_go_to_device(item);
  cell sender_is_stale = is_to_device ? CELL_HOST_STALE : CELL_DEVICE_STALE;
  if (!(flags_in(start, end) & sender_is_stale)) return false;

  cell sides = 0; // those that alone are stale in some cell
  for (struct run run = run_from(start, end); run.start < run.limit; run = run_after(run))
    if (run.stale != CELL_OVERWRITTEN) sides |= run.stale;
  struct overwrite *overwrite = &mapping->overwrite;
  if (sides & sender_is_stale) {
    if (overwrite->is_to_device != is_to_device) forget(overwrite);
    *overwrite = (struct overwrite){.start = overwrite->end ? MIN(overwrite->start, start) : start,
                                    .end = MAX(overwrite->end, end),
                                    .stack = item->event.stack,
                                    .is_to_device = is_to_device,
                                    .has_other_purpose = has_other_purpose(sides, end - start)};
  }
  for (struct run run = run_from(start, end); run.start < run.limit; run = run_after(run)) {
    if (run.stale == sender_is_stale) {
      if (!is_to_device) seal_before_copy(mapping, item, run);
      shadow_change(run.start, run.end, ~(cell)0, CELL_OVERWRITTEN);
    } else if (run.stale != CELL_OVERWRITTEN) {
      shadow_change_some(run.start, run.end, copies_mended_flags(item), CELL_LASTING, 0);
    }
  }
  return true;
}

bool overwrites_map_again(struct mapping *mapping, const struct mapping *earlier) {
  bool is_alike = earlier && earlier->start == mapping->start && earlier->end == mapping->end;
  if (!is_alike || !(flags_in(mapping->start, mapping->end) & CELL_HOST_STALE)) return false;
  shadow_change_some(mapping->start, mapping->end, CELL_UNSET, 0, 0);
  for (struct run run = run_from(mapping->start, mapping->end); run.start < run.limit; run = run_after(run)) {
    if (run.stale == CELL_HOST_STALE)
      shadow_change(run.start, run.end, ~(cell)0, CELL_MAPPED | CELL_OVERWRITTEN);
    else
      shadow_change(run.start, run.end, 0, CELL_MAPPED);
  }
  mapping->overwrite =
      (struct overwrite){.start = mapping->start,
                         .end = mapping->end,
                         .stack = mapping->stack,
                         .is_to_device = true,
                         .has_other_purpose = mapping->stack != earlier->stack,
                         .earlier = {earlier->stack, earlier->unmap_stack, earlier->position}};
  return true;
}

bool overwrites_accept(struct mapping *mapping) {
  struct overwrite *overwrite = &mapping->overwrite;
  if (overwrite->has_other_purpose || overwrite->is_to_device != this_thread.is_device) return false;
  forget(overwrite);
  return true;
}

void overwrites_end(struct mapping *mapping) {
  struct overwrite *overwrite = &mapping->overwrite;
  if (!overwrite->is_to_device && !overwrite->has_other_purpose) forget(overwrite);
  shadow_change_some(mapping->start, mapping->end, CELL_UNSEALED, 0, 0);
  const cell stale_on_device = CELL_DEVICE_STALE | CELL_UNSET;
  cell flags = flags_in(mapping->start, mapping->end);
  if (!(flags & stale_on_device)) return;
  if (!(flags & CELL_HOST_STALE)) {
    shadow_change_some(mapping->start, mapping->end, stale_on_device, 0, 0);
    return;
  }
  for (struct run run = run_from(mapping->start, mapping->end); run.start < run.limit; run = run_after(run))
    if (!(run.stale & CELL_HOST_STALE)) shadow_change_some(run.start, run.end, stale_on_device, 0, 0);
}
