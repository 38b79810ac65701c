#include "inject/record/marks/tensor_requests.h"

#include "inject/record/core/process.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/checker.h"

#include <stdatomic.h>

enum { BLOCK_STEP = 512 }; // both pools round every block up to a multiple of this

static uint64_t block_for(uint64_t bytes) { return (bytes + BLOCK_STEP - 1) / BLOCK_STEP * BLOCK_STEP; }

uint64_t tensor_requests_begin(struct pool_request request) {
  uint64_t padded_bytes = checker_begin_request(request);
  self.bytes_for_gap = (uint32_t)(block_for(padded_bytes) - block_for(request.bytes));
  self.has_request = true;
  return padded_bytes;
}

bool tensor_requests_is_open(void) { return self.has_request; }

uint64_t tensor_requests_without_gap(uint64_t block_bytes) {
  return block_bytes > self.bytes_for_gap ? block_bytes - self.bytes_for_gap : block_bytes;
}

void tensor_requests_end(void) {
  if (!self.has_request) return;
  self.has_request = false;
  self.bytes_for_gap = 0;
  checker_end_request();
}

void tensor_requests_report_unseen(enum tensor_pool pool) {
  static _Atomic unsigned reported_pools;
  if (atomic_fetch_or(&reported_pools, 1u << pool) & 1u << pool || !spool_enter()) return;
  struct gap_description gap = {
      .reason = GAP_IN_KERNELS,
      .what = "the exact sizes and unwritten bytes of CuPy's arrays",
      .why = "gputally does not know this pool or this version of CuPy",
  };
  if (pool == POOL_OF_PYTORCH) {
    gap.what = "the exact sizes and unwritten bytes of PyTorch's tensors";
    gap.why = "gputally does not know the allocator of this version of PyTorch";
  }
  spool_add_description(DESCRIPTION(&gap));
  spool_leave();
}
