#include "analyse/model/releases.h"

#include "analyse/model/process.h"
#include "runtimes/cuda/statuses.h"

// The same handle, or the same address, acquired in a way that needs another release call.
static struct resource *of_another_family(struct process *process, const struct step *step) {
  const struct handle_type *type = step->call->type;
  for (size_t family = 0; family < TYPE_COUNT; family++) {
    const struct handle_type *other = &handle_types[family];
    if (family == step->call->family || handle_has(other, TRAIT_MEMORY) != handle_has(type, TRAIT_MEMORY) ||
        ((other->traits | type->traits) & (TRAIT_CUFILE | TRAIT_POOLED)))
      continue;
    struct resource *resource = rangemap_get(&process->resources.live[family], step->event->handle);
    if (resource && !resource->swept_at && !handle_has(other, TRAIT_IS_CONTEXT)) return resource;
  }
  return NULL;
}

static struct fact *blame_instead_of_leak(struct process *process, enum fact_kind kind,
                                          const struct step *step, struct resource *resource) {
  struct fact *fact = process_fact(process, kind, step, resource->call->type, resource->bytes);
  fact_remark(fact, ROLE_ACQUIRED, resource->stack, resource->bytes);
  resource->excused = true;
  return fact;
}

static void diagnose_unknown(struct process *process, const struct step *step, const struct grave *grave,
                             bool accepted) {
  const struct handle_type *type = step->call->type;
  uint64_t handle = step->event->handle;
  struct resource *other = of_another_family(process, step);
  struct resource *block =
      handle_has(type, TRAIT_BOUNDED)
          ? resources_block_near(&process->resources, handle, handle_has(type, TRAIT_OFFLOAD))
          : NULL;
  if (accepted) {
    // The driver checks addresses, so it knew this one. It does not check that a handle is still live.
    if (other && other == block) resources_retire(process, other, step->stack);
    if (!grave || handle_has(type, TRAIT_MEMORY | TRAIT_COUNTED | TRAIT_PER_CONTEXT)) return;
  }
  if (other && !accepted) {
    blame_instead_of_leak(process, FACT_WRONG_RELEASE, step, other);
  } else if (grave) {
    struct fact *fact = process_fact(process, FACT_RELEASED_TWICE, step, grave->call->type, grave->bytes);
    fact_remark(fact, ROLE_ACQUIRED, grave->acquired_at, grave->bytes);
    fact_remark(fact, ROLE_RELEASED, grave->released_at, grave->bytes);
  } else if (block && !block->swept_at && handle - block->handle < block->bytes) {
    struct fact *fact = blame_instead_of_leak(process, FACT_INTERIOR_POINTER, step, block);
    if (fact->count == 1) fact->numbers[0] = handle - block->handle, fact->numbers[1] = block->bytes;
  } else if (!failures_follow_failed_acquisition(process, step)) {
    process_fact(process,
                 process->inherits && !step->event->head.result ? FACT_INHERITED : FACT_NEVER_ACQUIRED, step,
                 type, 0);
  }
}

// Every cudart in a process releases its code and its context like this, and that is no news.
static void excuse_late_release(struct process *process, const struct step *step, struct resource *resource) {
  const struct handle_type *type = step->call->type;
  if (resource) resource->excused = true;
  if (handle_has(type, TRAIT_LIFELONG) || (resource && resource->loaded_by_cudart)) return;
  struct fact *fact = process_fact(process, FACT_LATE_RELEASE, step, type, resource ? resource->bytes : 0);
  if (resource) fact_remark(fact, ROLE_ACQUIRED, resource->stack, resource->bytes);
}

void releases_diagnose(struct process *process, const struct step *step, struct resource *resource,
                       const struct grave *grave) {
  const struct record_head *head = &step->event->head;
  const struct handle_type *type = step->call->type;
  enum status_class class = head->result ? status_of(step->call->runtime, head->result).class : STATUS_ERROR;
  bool accepted =
      !head->result && !(head->flags & EVENT_IN_CALL) && !handle_has(type, TRAIT_OFFLOAD | TRAIT_POOLED);
  if (type == &handle_types[TYPE_NAMED_BLOCK])
    return; // the block may come from a function that was not named
  if (!resource && !step->event->handle && !head->result) return; // releasing NULL does nothing

  if (class == STATUS_UNLOADED) {
    excuse_late_release(process, step, resource);
  } else if (class == STATUS_STICKY || (resource && !resource->swept_at)) {
    failures_record(process, step);
    if (resource) resource->excused = true;
  } else if (resource) {
    if (!accepted || !handle_has(type, TRAIT_MEMORY))
      fact_remark(blame_instead_of_leak(process, FACT_DEAD_CONTEXT, step, resource), ROLE_CONTEXT_ENDED,
                  resource->swept_at, 0);
    resources_retire(process, resource, step->stack);
  } else if (class == STATUS_NOT_READY && !grave) {
    failures_record(process, step);
  } else {
    diagnose_unknown(process, step, grave, accepted);
  }
}
