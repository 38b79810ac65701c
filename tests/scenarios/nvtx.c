// NVTX's ranges and pools, through its own headers. test_marks.py runs each case where there is a toolkit.
#include "case.h"

#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtMem.h>
#include <openacc.h>

static void *kept[64];

CASE(pushed) {
  nvtxRangePushA("run 1");
  nvtxRangePushA("set up");
  kept[0] = acc_malloc(8);
  nvtxRangePop();
  acc_free(kept[0]);
  kept[1] = acc_malloc(8); // expect(pushed): leak message~1"
  nvtxRangePop(); // relate(pushed): scope-ended
  acc_free(kept[1]);
}
CASE(started) {
  nvtxRangeId_t range = nvtxRangeStartW(L"run");
  kept[0] = acc_malloc(8); // expect(started): leak message~scope
  nvtxRangeEnd(range);
  acc_free(kept[0]);
}
CASE(in_domains) {
  nvtxDomainHandle_t ours = nvtxDomainCreateA("ours"), theirs = nvtxDomainCreateA("theirs");
  nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
  range.message.registered = nvtxDomainRegisterStringA(theirs, "other");
  nvtxDomainRangePushEx(theirs, &range);
  range.message.registered = nvtxDomainRegisterStringA(ours, "run");
  nvtxDomainRangePushEx(ours, &range);
  kept[0] = acc_malloc(8);
  nvtxDomainRangePop(theirs);
  acc_free(kept[0]);
  kept[1] = acc_malloc(8); // expect(in_domains): leak message~scope
  nvtxDomainRangePop(ours);
  acc_free(kept[1]);
}
CASE(other_names) { // no-pass(other_names)
  nvtxRangePushA("load");
  kept[0] = acc_malloc(8);
  nvtxRangePop(); // unchecked(other_names): --scope: no NVTX range
  acc_free(kept[0]);
}
CASE(steps) {
  for (int i = 0; i < 40; i++) {
    nvtxRangePushA("frame");
    kept[i] = acc_malloc(8); // expect(steps): growth severity=warning message~step
    nvtxRangePop();
  }
  for (int i = 0; i < 40; i++) acc_free(kept[i]);
}

static nvtxMemHeapHandle_t heap;
static char *memory;
static void make_heap(void) {
  nvtxMemVirtualRangeDesc_t range = {4096, memory = acc_malloc(4096)};
  nvtxMemHeapDesc_t description = {NVTX_EXT_COMPATID_MEM, sizeof description, .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                                   .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS, .typeSpecificDescSize = sizeof range, .typeSpecificDesc = &range};
  heap = nvtxMemHeapRegister(NULL, &description);
}
NOINLINE static void *carve(size_t offset, size_t bytes) {
  nvtxMemVirtualRangeDesc_t range = {bytes, memory + offset};
  nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
  nvtxMemRegionsRegister(NULL, &batch);
  return memory + offset;
}
NOINLINE static void give_back(void *block) {
  nvtxMemRegionRef_t reference = {block};
  nvtxMemRegionsUnregisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof reference, &reference};
  nvtxMemRegionsUnregister(NULL, &batch);
}
CASE(region_leaked) {
  make_heap();
  give_back(carve(0, 100));
  carve(128, 300); // expect(region_leaked): leak resource=pool-block bytes=300
  nvtxMemHeapUnregister(NULL, heap);
  acc_free(memory);
}
CASE(heap_reset) {
  make_heap();
  carve(128, 300);
  nvtxMemHeapReset(NULL, heap);
  acc_free(memory);
}
