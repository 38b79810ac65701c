// Gives each tensor its own bounds, lifetime and unwritten bytes in the shadow. A tensor here is any block
// that PyTorch's or CuPy's pool hands out, and a segment is an allocation of the driver's that holds tensors.
// Everything here needs the lock, unless its comment says otherwise.
//
// A pool takes a tensor back while kernels still use it, and hands its memory out again at once to the same
// stream. So the shadow changes in that stream's order, right before its next launch (update_queues.h). Where
// another stream may come in between, the tensor is in doubt: it counts as written, and only its gap is
// checked. Kernels make a faulty access to a pool's free memory all the same (POOLS_FREE_WORD), and the host
// judges it by what it knows. So a shadow that lags can neither change results nor invent a finding.
#pragma once

#include "inject/kernels/host/images.h"
#include "inject/kernels/host/launch_words.h"
#include "inject/kernels/host/suballocations.h"
#include "inject/kernels/host/writes.h"

// Whether a pool has ever been asked for a tensor. It needs no lock.
extern _Atomic bool tensors_are_followed;

// The pool whose block the call tells of, or 0.
static inline enum tensor_pool tensor_pool_of(const struct checked_call *call) {
  if (call->api->type == TYPE_TORCH_BLOCK) return POOL_OF_PYTORCH;
  return call->api->type == TYPE_CUPY_BLOCK ? POOL_OF_CUPY : NO_TENSOR_POOL;
}

// tensor_requests.c: what the thread's pool is being asked for. struct checker has the first two, which need
// no lock.
uint64_t tensors_begin_request(struct pool_request asked);
void tensors_end_request(void);

struct tensor_request {
  enum tensor_pool pool;
  uint64_t bytes;        // that the program wants, or 0 if there is no request
  uint64_t padded_bytes; // that the pool is asked for
  uint64_t gap_cost;
  uint64_t stream;
  struct range new_memory; // that the pool has got from the driver meanwhile
};
// Gives the thread's request, and ends it.
struct tensor_request tensors_take_request(void);

// For an allocation that the thread is about to ask the driver for. It makes that a segment if it is for a
// request, and takes the gap off again if the pool is turned off. False if it is to have no padding.
bool tensors_plan_allocation(struct allocation *wanted);
// For memory that the thread has just allocated or mapped there. False if that is not for a request.
bool tensors_note_new_memory(struct allocation *allocation, struct range range);

// tensors.c: a pool hands out a block, or takes one back. These stand in for their likes in suballocations.h.
void tensors_add(const struct checked_call *call, uint64_t start, uint64_t block_bytes);
void tensors_release(const struct checked_call *call, uint64_t start, uint64_t bytes);
// For memory that leaves the shadow.
void tensors_forget_within(struct context *context, struct range range);
void tensors_free(struct context *context);
// Whether the suballocation is a live tensor outside graphs, and whether the host knows all of it to be
// written.
bool tensors_is_live(const struct context *context, const struct suballocation *memory);
bool tensors_is_written(const struct context *context, const struct suballocation *memory);

// tensor_streams.c. The context must be current.
//
// These two come before a launch, whether it is captured or not, and marks may come between them. `kernel` is
// NULL for a graph. The second must follow shadow_catch_up.
void tensors_note_launch(struct context *context, uint64_t stream, const struct kernel *kernel,
                         struct launch_arguments arguments);
void tensors_flush(struct context *context, uint64_t stream);
// The program has waited for a stream or recorded an event, after which other streams may follow that one.
void tensors_note_signal(struct context *context);
// Once all the context's work is done.
void tensors_settle(struct context *context);

// tensor_marks.c. For segments, these stand in for writes_mark, writes_mark_everything and
// backlog_add_search.
void tensors_mark(struct allocation *segment, uint64_t stream, struct box box, const struct box *source);
void tensors_mark_everything(struct context *context, uint64_t stream);
void tensors_search(struct allocation *segment, uint64_t stream, struct box box, uint32_t least_run,
                    uint32_t site);

// tensor_graphs.c. These come after a capture has begun, and before it ends.
void tensors_begin_capture(uint64_t stream);
void tensors_end_capture(uint64_t stream);

// tensor_history.c. If a kernel has found the entry's address in a segment to be unusable, unwritten or
// misaligned, this says which tensor the fault is about, or makes its kind 0. True if it has named one.
// `kernel` may be NULL.
bool tensors_explain_fault(const struct context *context, const struct log_entry *entry,
                           const struct kernel *kernel, struct kernel_fault *fault);
