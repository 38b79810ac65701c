#include "analyse/model/transfers.h"

#include "analyse/model/process.h"
#include "runtimes/cuda/statuses.h"

#include <string.h>

enum { NEAR_BYTES = 512, NULL_PAGE_BYTES = 4096 }; // the driver rounds small blocks up to the former

struct side {
  uint64_t start, bytes;
  bool written;
};

static struct fact *blame(struct process *process, enum fact_kind kind, const struct step *step,
                          struct side side, const struct grave *block) {
  struct fact *fact = process_fact(process, kind, step, block->call->type, side.bytes);
  uint64_t numbers[] = {side.start - block->handle, side.bytes, block->bytes, side.written};
  if (fact->count == 1) memcpy(fact->numbers, numbers, sizeof numbers);
  fact_remark(fact, ROLE_ACQUIRED, block->acquired_at, block->bytes);
  return fact;
}

// OpenACC refuses nothing, but its copies say which side is the device's. The start of a freed block is still
// that block, unless the address has since become another's: the driver's, or without a device, a mapping's.
static bool is_freed_openacc_block(struct process *process, const struct step *step, struct side side) {
  if (strcmp(step->call->runtime, "OPENACC") != 0 || !resources_grave_of(&process->resources, side.start))
    return false;
  const struct resource *block = resources_block_near(&process->resources, side.start, false);
  return !(block && side.start - block->handle < block->bytes) && !mappings_know_address(process, side.start);
}

// An address in no block may be a device variable or ordinary host memory, so it is suspect only if the
// runtime refused it.
static bool is_at_fault(struct process *process, const struct step *step, struct side side, bool offload) {
  if (!side.bytes) return false;
  bool refused = step->event->head.result;
  const struct resource *block = resources_block_near(&process->resources, side.start, offload);
  struct grave live =
      block ? (struct grave){block->call, block->stack, block->swept_at, block->handle, block->bytes}
            : (struct grave){0};
  uint64_t offset = side.start - live.handle;
  if (block && offset < block->bytes) {
    if (block->swept_at && refused)
      fact_remark(blame(process, FACT_USED_AFTER_FREE, step, side, &live), ROLE_CONTEXT_ENDED,
                  block->swept_at, 0);
    if (block->swept_at) return refused;
    return side.bytes > block->bytes - offset && blame(process, FACT_OVERRUN, step, side, &live);
  }
  if (!refused && !is_freed_openacc_block(process, step, side)) return false;
  const struct grave *grave = resources_grave_at(&process->resources, side.start, offload);
  if (grave)
    fact_remark(blame(process, FACT_USED_AFTER_FREE, step, side, grave), ROLE_RELEASED, grave->released_at,
                0);
  if (grave || !refused) return grave;
  return block && !block->swept_at && offset - block->bytes < NEAR_BYTES &&
         blame(process, FACT_OVERRUN, step, side, &live);
}

struct fact *transfers_check_range(struct process *process, const struct step *step, uint64_t base,
                                   uint64_t offset, uint64_t bytes, bool written) {
  const struct resource *block = resources_block_near(&process->resources, base, false);
  if (!block || block->swept_at || base - block->handle >= block->bytes) return NULL;
  uint64_t room = block->bytes - (base - block->handle);
  if (offset <= room && bytes <= room - offset) return NULL;
  return blame(process, FACT_OVERRUN, step, (struct side){base + offset, bytes, written},
               &(struct grave){block->call, block->stack, NULL, block->handle, block->bytes});
}

void transfers_check(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  // An offload runtime copies for the call that we have checked, into blocks of its own.
  if ((event->head.flags & EVENT_FOR_OFFLOAD) && !event->head.result) return;
  bool offload = strncmp(step->call->runtime, "CUDA", strlen("CUDA")) != 0;
  enum status_class class =
      event->head.result ? status_of(step->call->runtime, event->head.result).class : STATUS_ERROR;
  struct side to = {event->handle, event->bytes, true}, from = {event->context, event->detail, false};
  if (class == STATUS_ERROR &&
      (is_at_fault(process, step, to, offload) || is_at_fault(process, step, from, offload))) {
    process->outcome->tally.transfers++;
  } else if (!event->head.result) {
    process->outcome->tally.transfers += !(event->head.flags & EVENT_NESTED);
  } else {
    bool uses_null = (to.bytes && to.start < NULL_PAGE_BYTES) || (from.bytes && from.start < NULL_PAGE_BYTES);
    if (!uses_null || !failures_follow_failed_acquisition(process, step)) failures_record(process, step);
  }
}
