// NVTX ranges of each kind, round a leak.
#include <nvtx3/nvToolsExt.h>
#include <openacc.h>

void *volatile kept;

int main(void) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA("ours");
  nvtxEventAttributes_t range = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
  range.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxRangePushA("outer");
  nvtxRangeId_t started = nvtxRangeStartA("started");
  nvtxDomainRangePushEx(domain, &range);
  nvtxRangePushA("inner");
  kept = acc_malloc(64);
  kept = 0;
  nvtxMarkA("mark");
  nvtxDomainRangePop(domain);
  nvtxRangePop();
  nvtxRangePop();
  nvtxRangeEnd(started);
  nvtxRangePushA("never popped");
}
