#include "inject/kernels/host/heap.h"

#include <string.h>

// A smaller heap may share its page with other memory. The records of a larger one would take more device
// memory than can be kept from the program.
enum { LEAST_HEAP_BYTES = 1 << PAGE_SHIFT, MOST_HEAP_BYTES = 256 << 20 };
// The driver adds its own tables to the heap's size, and need not start it at a page.
enum { SPARE_PAGES = 3 };

static const char WHAT[] = "the device's malloc and free";

// By kernel: the HOW_HEAP_ flags of the sites that it may reach.
static struct rangemap uses_by_kernel;

static uint32_t find_uses(const struct kernel *kernel) {
  uint32_t uses = 0;
  LIST_EACH (unit, kernel->image->units) {
    const struct manifest *manifest = &(*unit)->manifest;
    LIST_EACH (site, manifest->sites) {
      uint32_t use = site->how & (HOW_HEAP_CALL | HOW_HEAP_UNSEEN);
      if (use && (!site->kernel || !strcmp(manifest_text(manifest, site->kernel), kernel->name))) uses |= use;
    }
  }
  return uses;
}

static uint32_t uses_of(const struct kernel *kernel) {
  uint32_t *uses = rangemap_get(&uses_by_kernel, WORD(kernel));
  if (!uses) {
    uses = NEW(uint32_t);
    *uses = find_uses(kernel);
    rangemap_put(&uses_by_kernel, WORD(kernel), uses);
  }
  return *uses;
}

// Gives kernels a record for each page that the heap may have. False if the device has no room.
static bool add_records(struct context *context, uint64_t heap_bytes) {
  struct shadow *shadow = &context->shadow;
  uint64_t count = (heap_bytes >> PAGE_SHIFT) + SPARE_PAGES;
  // After the records come their pages' numbers, and before them is room to align them.
  uint64_t bytes = SHADOW_PAGE_BYTES + count * (HEAP_PAGE_RECORD_BYTES + sizeof(uint32_t));
  uint64_t start;
  if (DRIVER_WAITING(cuMemAlloc_v2, WORD(&start), bytes)) return false;
  context->heap_record_bytes = bytes;
  uint64_t heap[] = {round_up(start, SHADOW_PAGE_BYTES), count};
  transfers_fill(shadow->transfers, (struct range){start, start + bytes}, FILL_UNUSABLE);
  transfers_write(shadow->transfers, shadow->work + WORK_HEAP, heap, sizeof heap);
  return !shadow_wait(shadow);
}

static void set_up(struct context *context) {
  uint64_t heap_bytes = 0;
  DRIVER(cuCtxGetLimit, WORD(&heap_bytes), ABI_LIMIT_HEAP);
  if (heap_bytes < LEAST_HEAP_BYTES || heap_bytes > MOST_HEAP_BYTES)
    report_unchecked(GAP_IN_KERNELS, WHAT, "cudaLimitMallocHeapSize is not between 2 and 256 MiB");
  else if (!add_records(context, heap_bytes))
    report_unchecked(GAP_IN_KERNELS, WHAT, "there was no room for the heap's shadow");
}

void heap_lose_track(struct context *context) { context->shadow.log->heap_is_unsure = 1; }

void heap_note_unload(void) {
  LIST_EACH (context, contexts)
    if ((*context)->is_usable && (*context)->uses_heap) heap_lose_track(*context);
}

void heap_prepare(struct context *context, const struct kernel *kernel) {
  uint32_t uses = uses_of(kernel);
  bool runs_unchecked_code =
      !kernel->is_checked || kernel->may_launch_unchecked || kernel->image->has_unchecked_part;
  if (runs_unchecked_code || (uses & HOW_HEAP_UNSEEN)) heap_lose_track(context);
  bool is_first_use = (uses & HOW_HEAP_CALL) && !context->uses_heap;
  if (is_first_use) context->uses_heap = true;
  if (context->uses_heap && context->shadow.log->heap_is_unsure && !context->has_listed_heap) {
    context->has_listed_heap = true;
    report_unchecked(GAP_IN_KERNELS, WHAT, "code without checks may use the same heap, or code was unloaded");
  }
  if (is_first_use && !context->shadow.log->heap_is_unsure) set_up(context);
}
