#include "analyse/model/transfers.h"

#include "analyse/model/process.h"
#include "base/text.h"
#include "runtimes/statuses.h"

#include <string.h>

// The driver rounds small allocations up to this, so a copy that starts so little past one was meant for it.
enum { NEAR_BYTES = 512 };
enum { NULL_PAGE_BYTES = 4096 };

// The source or the destination of a transfer.
struct side {
  uint64_t start, bytes;
  bool is_written;
};

static struct fact *blame(struct process *process, enum fact_kind kind, const struct action *action,
                          struct side side, struct lifetime allocation) {
  struct fact *fact = process_fact(process, kind, action, allocation.call->type, side.bytes);
  if (fact->count == 1)
    fact->details.range = (struct range_details){.offset = side.start - allocation.handle,
                                                 .bytes = side.bytes,
                                                 .allocation_bytes = allocation.bytes,
                                                 .is_write = side.is_written};
  fact_remark(fact, ROLE_ACQUIRED, allocation.acquired_at, allocation.bytes);
  return fact;
}

// OpenACC refuses nothing, but its copies say which side is the device's. The start of a freed allocation is
// still that allocation, unless the address has since become another's: the driver's, or without a device, a
// mapping's.
static bool is_freed_openacc_memory(struct process *process, const struct action *action, struct side side) {
  if (action->call->known_runtime != RUNTIME_OPENACC) return false;
  if (!resources_last_released(&process->resources, side.start)) return false;
  const struct resource *drivers = resources_block_near(&process->resources, side.start, false);
  if (drivers && side.start - drivers->handle < drivers->bytes) return false;
  return !mappings_know_address(process, side.start);
}

// For a side that starts inside this allocation. True if it is at fault.
static bool check_inside(struct process *process, const struct action *action, struct side side,
                         const struct resource *allocation) {
  if (allocation->context_ended_at) {
    if (!action->event->head.result) return false;
    struct fact *fact = blame(process, FACT_USED_AFTER_FREE, action, side, resource_lifetime(allocation));
    fact_remark(fact, ROLE_CONTEXT_ENDED, allocation->context_ended_at, 0);
    return true;
  }
  uint64_t room = allocation->bytes - (side.start - allocation->handle);
  if (side.bytes <= room) return false;
  blame(process, FACT_OVERRUN, action, side, resource_lifetime(allocation));
  return true;
}

// Makes a fact if the side is at fault, and says whether it is.
static bool check_side(struct process *process, const struct action *action, struct side side, bool offload) {
  if (!side.bytes) return false;
  const struct resource *near = resources_block_near(&process->resources, side.start, offload);
  if (near && side.start - near->handle < near->bytes) return check_inside(process, action, side, near);

  // An address in no allocation may be a device variable or ordinary host memory, so it is suspect only if
  // the runtime refused it.
  bool was_refused = action->event->head.result;
  if (!was_refused && !is_freed_openacc_memory(process, action, side)) return false;
  const struct lifetime *released = resources_released_around(&process->resources, side.start, offload);
  if (released) {
    struct fact *fact = blame(process, FACT_USED_AFTER_FREE, action, side, *released);
    fact_remark(fact, ROLE_RELEASED, released->released_at, 0);
    return true;
  }
  if (!was_refused || !near || near->context_ended_at) return false;
  if (side.start - near->handle - near->bytes >= NEAR_BYTES) return false;
  blame(process, FACT_OVERRUN, action, side, resource_lifetime(near));
  return true;
}

struct fact *transfers_check_range(struct process *process, const struct action *action, uint64_t base,
                                   uint64_t offset, uint64_t bytes, bool is_written) {
  const struct resource *allocation = resources_block_near(&process->resources, base, false);
  if (!resource_holds(allocation, base)) return NULL;
  uint64_t room = allocation->bytes - (base - allocation->handle);
  if (offset <= room && bytes <= room - offset) return NULL;
  struct side side = {base + offset, bytes, is_written};
  return blame(process, FACT_OVERRUN, action, side, resource_lifetime(allocation));
}

static bool uses_null(struct side side) { return side.bytes && side.start < NULL_PAGE_BYTES; }

void transfers_check(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  uint16_t status = event->head.result;
  // An offload runtime copies for a call that has been checked already, into allocations of its own.
  if ((event->head.flags & EVENT_FOR_OFFLOAD) && !status) return;

  struct side to = {event->transfer.destination, event->transfer.bytes_written, .is_written = true};
  struct side from = {event->transfer.source, event->transfer.bytes_read, .is_written = false};
  bool offload = !runtime_has(action->call->known_runtime, RUNTIME_IS_CUDA);
  // Any other class of status has a cause that is not in the call's arguments.
  bool may_be_at_fault = !status || status_of(action->call->runtime, status).class == STATUS_ERROR;
  if (may_be_at_fault &&
      (check_side(process, action, to, offload) || check_side(process, action, from, offload))) {
    process->outcome->tally.transfers++;
    return;
  }
  if (!status) {
    if (!(event->head.flags & EVENT_NESTED)) process->outcome->tally.transfers++;
    return;
  }
  if ((uses_null(to) || uses_null(from)) && failures_follow_failed_acquisition(process, action)) return;
  failures_record(process, action);
}
