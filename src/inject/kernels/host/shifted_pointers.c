#include "inject/kernels/host/shifted_pointers.h"

#include "inject/kernels/host/wild_accesses.h"

#include <string.h>

// What report.ptx keeps of the accesses that one launch made at one site, outside one window.
struct span {
  uint64_t first;
  int32_t lowest, highest;
  uint32_t owner, unused[3];
};
_Static_assert(sizeof(struct span) == SPAN_BYTES && offsetof(struct span, owner) == SPAN_OWNER,
               "it is laid out as kernels write it");

static bool read_span(struct shadow *shadow, size_t slot, struct span *span) {
  uint64_t on_device = shadow->work + WORK_SPANS + slot * sizeof *span;
  const uint8_t *bytes =
      transfers_read(shadow->transfers, (struct range){on_device, on_device + sizeof *span});
  if (bytes) memcpy(span, bytes, sizeof *span);
  return bytes != NULL;
}

// The window of an allocation's start is in the slot for that address. The start may also be the end of what
// lies before it, from which a reverse iterator reaches back.
static bool is_from_start(const struct kernel_fault *fault, uint64_t serial) {
  if (fault->other + fault->other_extent == fault->block) return false;
  return serial % WINDOW_COUNT == window_table_slot(fault->block);
}

uint64_t shifted_pointers_weigh(struct context *context, size_t slot, const struct kernel_fault *fault) {
  struct span span;
  if (!read_span(&context->shadow, slot, &span)) return 0;
  uint64_t if_brief = is_from_start(fault, context->shadow.log->faults[slot].extent) ? FAULT_IS_BRIEF : 0;
  if (fault->kind != FAULT_OTHER_BLOCK)
    return address_is_known_to_driver(fault->block + fault->offset) ? if_brief : FAULT_FITS_NO_ARRAY;

  // The steps were rounded down. Both ends are taken as far inward as they may lie.
  int64_t step = 1 << SPAN_STEP_SHIFT;
  uint64_t lowest = least_of(span.first, span.first + (uint64_t)(span.lowest * step + step - 1));
  uint64_t highest = span.first + (uint64_t)(span.highest * step);
  if (lowest < fault->other || highest >= fault->other + fault->other_extent) return FAULT_FITS_NO_ARRAY;
  uint64_t covered = highest + fault->bytes - lowest;
  return covered > fault->other_extent / 2 ? FAULT_COVERS_OTHER : if_brief;
}
