#include "inject/record/offload/regions.h"

#include "inject/record/core/thread.h"

#include <errno.h>

// The thread's open regions are one stack of steps. A region's first step has no type, and carries its device
// in `address` and its stack in `bytes`. Each of the others is an event to record when the region closes.
struct region_step {
  enum record_type type;
  struct item item;
};
enum { STEP_LIMIT = 1 << 16 }; // only the pages that are used cost anything

static void push(struct region_step step) {
  struct workspace *workspace = thread_workspace();
  if (workspace && !workspace->regions) workspace->regions = thread_map_pages(STEP_LIMIT * sizeof step);
  if (workspace && workspace->regions && self.region_steps < STEP_LIMIT)
    workspace->regions[self.region_steps++] = step;
  else
    spool_stop(ENOMEM);
}

void regions_open(const struct construct *construct) {
  struct call *call = construct->call;
  if (call->stopwatch) call_take_stack(call);
  struct item opening = {.address = construct->device, .bytes = call->stack, .mode = construct->mode};
  push((struct region_step){RECORD_NONE, opening});
}

// The data may be gone by the region's end, and that is no fault of the region's.
void regions_add(enum record_type type, struct item item) {
  item.mode = (item.mode & (MAPPING_IMPLICIT | MAPPING_DESCRIPTOR)) | MAPPING_IF_PRESENT;
  push((struct region_step){type, item});
}

void regions_close(struct call *call, bool is_async) {
  if (!self.region_steps || !self.workspace) return;
  const struct region_step *steps = self.workspace->regions;
  size_t first = self.region_steps - 1;
  while (first && steps[first].type != RECORD_NONE) first--;
  const struct item *opening = &steps[first].item;
  struct construct construct = offload_begin(call, (uint32_t)opening->address, opening->mode);
  construct.start = (uint32_t)opening->bytes;
  construct.is_async = is_async;

  // The steps are undone in reverse order.
  for (size_t i = self.region_steps - 1; i > first; i--)
    offload_add(&construct, steps[i].type, steps[i].item);
  self.region_steps = first;
}
