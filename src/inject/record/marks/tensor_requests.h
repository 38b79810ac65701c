// Under --kernels, has PyTorch's and CuPy's pools asked for more than the program wants, so that each tensor
// has a gap after it (inject/kernels/host/tensors.h). For any thread. Nothing here changes errno.
#pragma once

#include "inject/interface.h"

// Gives what to ask the pool for, in place of the request's bytes.
uint64_t tensor_requests_begin(struct pool_request request);
// Ends the thread's request, if it has one: the pool has told of its block, or has failed.
void tensor_requests_end(void);
bool tensor_requests_is_open(void);
// How large the block for the thread's request would have been without gputally.
uint64_t tensor_requests_without_gap(uint64_t block_bytes);

// Lists it as unchecked that this pool's requests are not seen.
void tensor_requests_report_unseen(enum tensor_pool pool);
