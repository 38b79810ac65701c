// Pools that announce their blocks through NVTX's memory extension.
#include "inject/record/core/process.h"
#include "inject/record/marks/marks.h"
#include "inject/record/marks/nvtx_abi.h"

enum { MOST_HEAPS = 4096, ROW = API_gputally_announced_block };

// A heap's handle is its place here. One that finds no room gets none, and its blocks are still followed.
static struct {
  _Atomic uint64_t start;
  uint64_t bytes;
} heaps[MOST_HEAPS];

static void *register_heap(uint64_t domain, const struct nvtx_heap *heap) {
  (void)domain;
  const struct nvtx_range *range = heap && heap->type == NVTX_VIRTUAL_ADDRESS ? heap->range : NULL;
  for (size_t i = 0; range && range->start && i < MOST_HEAPS; i++)
    if (atomic_compare_exchange_strong(&heaps[i].start, &(uint64_t){0}, range->start)) {
      heaps[i].bytes = range->bytes;
      return &heaps[i];
    }
  return NULL;
}

static bool is_heap(const void *heap) { return (uintptr_t)heap - (uintptr_t)heaps < sizeof heaps; }

static void reset_heap(uint64_t domain, __typeof__(*heaps) *heap) {
  (void)domain;
  if (is_heap(heap)) mark_block(RETURN_SLOT, ROW, EVENT_TAKE_BACK, heap->start, heap->bytes);
}

// The blocks that it still has were never given back, and stay on record.
static void unregister_heap(uint64_t domain, __typeof__(*heaps) *heap) {
  (void)domain;
  if (is_heap(heap)) heap->start = 0;
}

static void register_regions(uint64_t domain, const struct nvtx_registration *batch) {
  (void)domain;
  for (size_t i = 0; batch && batch->type == NVTX_VIRTUAL_ADDRESS && i < batch->count; i++) {
    const struct nvtx_range *range = (const void *)(batch->ranges + i * batch->stride);
    if (batch->handles) batch->handles[i] = range->start;
    mark_block(RETURN_SLOT, ROW, EVENT_ACQUIRE, range->start, range->bytes);
  }
}

static void resize_regions(uint64_t domain, const struct nvtx_batch *batch) {
  (void)domain;
  for (size_t i = 0; batch && batch->type == NVTX_VIRTUAL_ADDRESS && i < batch->count; i++) {
    const struct nvtx_range *range = (const void *)(batch->elements + i * batch->stride);
    mark_block(RETURN_SLOT, ROW, EVENT_TAKE_BACK, range->start, 0);
    mark_block(RETURN_SLOT, ROW, EVENT_ACQUIRE, range->start, range->bytes);
  }
}

// A region is named by its address or its handle, which are the same here.
static void unregister_regions(uint64_t domain, const struct nvtx_batch *batch) {
  (void)domain;
  for (size_t i = 0; batch && i < batch->count; i++)
    mark_block(RETURN_SLOT, ROW, EVENT_RELEASE, *(const uint64_t *)(batch->elements + i * batch->stride), 0);
}

EXPORTED int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension) {
  static void *const functions[] = {register_heap,    unregister_heap, reset_heap,
                                    register_regions, resize_regions,  unregister_regions};
  if (!process_control() || extension->module != NVTX_EXTENSION_MEMORY || !extension->segment_count) return 1;
  for (size_t i = 0; i < sizeof functions / sizeof *functions && i < extension->segments->slot_count; i++)
    extension->segments->slots[i] = functions[i];
  return 1;
}
