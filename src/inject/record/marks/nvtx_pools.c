// Pools that announce their blocks through NVTX's memory extension.
#include "inject/record/core/process.h"
#include "inject/record/marks/marks.h"
#include "inject/record/marks/nvtx_abi.h"

enum { MOST_HEAPS = 4096, POOL = API_gputally_announced_block };

// A heap's handle is the address of its entry here. A heap that finds no room gets no handle, but its blocks
// are still followed.
static struct heap {
  _Atomic uint64_t start; // 0 while the entry is free
  uint64_t bytes;
} heaps[MOST_HEAPS];

static struct heap *register_heap(uint64_t domain, const struct nvtx_heap *description) {
  (void)domain;
  if (!description || description->type != NVTX_VIRTUAL_ADDRESS) return NULL;
  const struct nvtx_range *range = description->range;
  if (!range || !range->start) return NULL;
  for (struct heap *heap = heaps; heap < heaps + MOST_HEAPS; heap++) {
    uint64_t unused = 0;
    if (!atomic_compare_exchange_strong(&heap->start, &unused, range->start)) continue;
    heap->bytes = range->bytes;
    return heap;
  }
  return NULL;
}

// The program may pass any value as a handle.
static bool is_heap(const void *heap) { return (uintptr_t)heap - (uintptr_t)heaps < sizeof heaps; }

static void reset_heap(uint64_t domain, struct heap *heap) {
  (void)domain;
  if (is_heap(heap)) mark_block(RETURN_SLOT, POOL, EVENT_TAKE_BACK, heap->start, heap->bytes);
}

// The blocks that it still has were never given back, and stay on record.
static void unregister_heap(uint64_t domain, struct heap *heap) {
  (void)domain;
  if (is_heap(heap)) heap->start = 0;
}

static void register_regions(uint64_t domain, const struct nvtx_registration *batch) {
  (void)domain;
  if (!batch || batch->type != NVTX_VIRTUAL_ADDRESS) return;
  for (size_t i = 0; i < batch->count; i++) {
    const struct nvtx_range *range = (const void *)(batch->ranges + i * batch->stride);
    if (batch->handles) batch->handles[i] = range->start;
    mark_block(RETURN_SLOT, POOL, EVENT_ACQUIRE, range->start, range->bytes);
  }
}

static void resize_regions(uint64_t domain, const struct nvtx_batch *batch) {
  (void)domain;
  if (!batch || batch->type != NVTX_VIRTUAL_ADDRESS) return;
  for (size_t i = 0; i < batch->count; i++) {
    const struct nvtx_range *range = (const void *)(batch->elements + i * batch->stride);
    mark_block(RETURN_SLOT, POOL, EVENT_TAKE_BACK, range->start, 0);
    mark_block(RETURN_SLOT, POOL, EVENT_ACQUIRE, range->start, range->bytes);
  }
}

// A region is named by its address or its handle, which are the same here.
static void unregister_regions(uint64_t domain, const struct nvtx_batch *batch) {
  (void)domain;
  if (!batch) return;
  for (size_t i = 0; i < batch->count; i++) {
    const uint64_t *start = (const void *)(batch->elements + i * batch->stride);
    mark_block(RETURN_SLOT, POOL, EVENT_RELEASE, *start, 0);
  }
}

// NVTX calls this once for each extension that the program uses. The functions are in the order of its slots.
EXPORTED int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension) {
  static void *const functions[] = {register_heap,    unregister_heap, reset_heap,
                                    register_regions, resize_regions,  unregister_regions};
  if (!process_control() || extension->module != NVTX_EXTENSION_MEMORY || !extension->segment_count) return 1;
  for (size_t i = 0; i < sizeof functions / sizeof *functions && i < extension->segments->slot_count; i++)
    extension->segments->slots[i] = functions[i];
  return 1;
}
