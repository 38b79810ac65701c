#include "inject/kernels/host/quarantine.h"

#include "base/invariant.h"
#include "inject/kernels/host/faults.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/windows.h"

#include <stdlib.h>

enum { MOST_BYTES = 128 << 20, MOST_ALLOCATIONS = 4096 };

static void give_back(struct allocation *allocation) {
  allocations_remove(allocation);
  allocation_free_in_driver(allocation);
  if (allocation->spacer) give_back(allocation->spacer);
  free(allocation);
}

static void release_oldest(struct context *context) {
  struct quarantine *quarantine = &context->quarantine;
  struct allocation *allocation = quarantine->oldest;
  quarantine->oldest = allocation->next_in_quarantine;
  quarantine->bytes -= allocation->padded_bytes;
  quarantine->count--;
  ASSERT((quarantine->count == 0) == (quarantine->oldest == NULL));

  // After a free in stream order, only now is its work known to be done.
  if (allocation->freed_event) {
    DRIVER_WAITING(cuEventSynchronize, allocation->freed_event);
    DRIVER(cuEventDestroy_v2, allocation->freed_event);
    allocation_judge(allocation);
  }
  faults_collect(context); // while the allocation can still be named
  give_back(allocation);
}

bool quarantine_empty(struct context *context) {
  if (!context->quarantine.oldest || streams_captures_under_way) return false;
  while (context->quarantine.oldest) release_oldest(context);
  return true;
}

static void make_unusable_in(struct allocation *allocation, uint64_t stream) {
  allocation->is_freed = true;
  recovery_note_result(0); // the program's free has now taken effect
  windows_close_allocation(allocation, stream);
  allocation_paint(allocation, stream, allocation_range(allocation), USABLE_BITS, 0);
}

static void free_now(struct allocation *allocation) {
  struct context *context = allocation->context;
  struct pages *pages = &context->shadow.pages;
  allocation_judge(allocation);
  make_unusable_in(allocation, context->shadow.stream);
  if (allocation->shares_shadow) pages_share(pages, allocation_range(allocation), pages->zeros);
  rangemap_remove(&context->unwritten, allocation->start);
}

static void free_in_order(struct allocation *allocation, uint64_t stream) {
  make_unusable_in(allocation, stream);
  if (DRIVER(cuEventCreate, WORD(&allocation->freed_event), ABI_EVENT_WITHOUT_TIMING)) return;
  DRIVER(cuEventRecord, allocation->freed_event, stream);
}

// One that is too large by itself goes to the front, so that it does not push all the others out.
static void enqueue(struct quarantine *quarantine, struct allocation *allocation) {
  if (!quarantine->oldest) {
    quarantine->oldest = allocation;
    quarantine->newest = allocation;
  } else if (allocation->padded_bytes > MOST_BYTES) {
    allocation->next_in_quarantine = quarantine->oldest;
    quarantine->oldest = allocation;
  } else {
    quarantine->newest->next_in_quarantine = allocation;
    quarantine->newest = allocation;
  }
  quarantine->bytes += allocation->padded_bytes;
  quarantine->count++;
}

void quarantine_add(struct allocation *allocation, uint64_t stream) {
  struct context *context = allocation->context;
  struct quarantine *quarantine = &context->quarantine;
  context_enter(context);
  if (stream)
    free_in_order(allocation, stream);
  else
    free_now(allocation);
  enqueue(quarantine, allocation);

  // Freeing anything but a stream-ordered allocation waits for the whole device. The program does not expect
  // that of a free in stream order, so the quarantine may then grow to twice its size.
  bool would_wait_unexpectedly = stream && quarantine->oldest->kind != ALLOCATION_STREAM_ORDERED;
  uint64_t factor = would_wait_unexpectedly ? 2 : 1;
  while (quarantine->bytes > factor * MOST_BYTES || quarantine->count > factor * MOST_ALLOCATIONS)
    release_oldest(context);
  context_leave(context);
}
