#include "analyse/model/releases.h"

#include "analyse/model/process.h"
#include "runtimes/statuses.h"

// ---- What went wrong

// The live resource with the same handle or address, if it was acquired in a way that needs another release
// call. A registration with cuFile and a pool's block share their address with other memory as a matter of
// course.
static struct resource *of_another_family(struct process *process, const struct action *action) {
  const struct handle_type *type = action->call->type;
  const unsigned shares_addresses = TRAIT_CUFILE | TRAIT_POOLED;
  if (handle_has(type, shares_addresses)) return NULL;
  for (size_t family = 0; family < TYPE_COUNT; family++) {
    const struct handle_type *other = &handle_types[family];
    if (family == action->call->family || handle_has(other, shares_addresses | TRAIT_IS_CONTEXT)) continue;
    if (handle_has(other, TRAIT_MEMORY) != handle_has(type, TRAIT_MEMORY)) continue;
    struct resource *resource = rangemap_get(&process->resources.live[family], action->event->release.handle);
    if (resource && !resource->context_ended_at) return resource;
  }
  return NULL;
}

// The resource stays held because of this fault, so it is not reported as a leak too.
static struct fact *blame_instead_of_leak(struct process *process, enum fact_kind kind,
                                          const struct action *action, struct resource *resource) {
  struct fact *fact = process_fact(process, kind, action, resource->call->type, resource->bytes);
  fact_remark(fact, ROLE_ACQUIRED, resource->stack, resource->bytes);
  resource->excused = true;
  return fact;
}

// What the call's family last released under this handle, or NULL.
static const struct lifetime *earlier_release(const struct process *process, const struct action *action) {
  const struct lifetime *released =
      resources_last_released(&process->resources, action->event->release.handle);
  return released && released->call->family == action->call->family ? released : NULL;
}

// Whether a runtime that checks its arguments said that the release succeeded.
static bool was_accepted(const struct action *action) {
  const struct record_head *head = &action->event->head;
  if (head->result || (head->flags & EVENT_IN_CALL)) return false;
  return !handle_has(action->call->type, TRAIT_OFFLOAD | TRAIT_POOLED);
}

// For a handle that names nothing live in the call's family.
static void diagnose_unknown(struct process *process, const struct action *action) {
  const struct handle_type *type = action->call->type;
  uint64_t handle = action->event->release.handle;
  const struct lifetime *released = earlier_release(process, action);
  struct resource *other = of_another_family(process, action);
  struct resource *allocation = NULL;
  if (handle_has(type, TRAIT_BOUNDED))
    allocation = resources_block_near(&process->resources, handle, handle_has(type, TRAIT_OFFLOAD));

  bool accepted = was_accepted(action);
  if (accepted) {
    // The driver checks addresses, so it knew this one. It does not check that a handle is still live.
    if (other && other == allocation) resources_retire(process, other, action->stack);
    if (!released || handle_has(type, TRAIT_MEMORY | TRAIT_COUNTED | TRAIT_PER_CONTEXT)) return;
  }

  if (other && !accepted) {
    blame_instead_of_leak(process, FACT_WRONG_RELEASE, action, other);
  } else if (released) {
    struct fact *fact =
        process_fact(process, FACT_RELEASED_TWICE, action, released->call->type, released->bytes);
    fact_remark(fact, ROLE_ACQUIRED, released->acquired_at, released->bytes);
    fact_remark(fact, ROLE_RELEASED, released->released_at, released->bytes);
  } else if (resource_holds(allocation, handle)) {
    struct fact *fact = blame_instead_of_leak(process, FACT_INTERIOR_POINTER, action, allocation);
    if (fact->count == 1)
      fact->details.interior = (struct interior_details){.offset = handle - allocation->handle,
                                                         .allocation_bytes = allocation->bytes};
  } else if (!failures_follow_failed_acquisition(process, action)) {
    bool may_be_parents = process->inherits && !action->event->head.result;
    process_fact(process, may_be_parents ? FACT_INHERITED : FACT_NEVER_ACQUIRED, action, type, 0);
  }
}

// For a release that came after the runtime had unloaded. `resource` may be NULL.
static void excuse_late_release(struct process *process, const struct action *action,
                                struct resource *resource) {
  const struct handle_type *type = action->call->type;
  if (resource) resource->excused = true;
  // Every cudart in a process releases its code and its context like this, and that is no news.
  if (handle_has(type, TRAIT_LIFELONG) || (resource && resource->loaded_by_cudart)) return;
  struct fact *fact = process_fact(process, FACT_LATE_RELEASE, action, type, resource ? resource->bytes : 0);
  if (resource) fact_remark(fact, ROLE_ACQUIRED, resource->stack, resource->bytes);
}

// If the driver accepts the release of memory, that outlived its context after all.
static void release_after_context(struct process *process, const struct action *action,
                                  struct resource *resource) {
  if (!was_accepted(action) || !handle_has(action->call->type, TRAIT_MEMORY)) {
    struct fact *fact = blame_instead_of_leak(process, FACT_DEAD_CONTEXT, action, resource);
    fact_remark(fact, ROLE_CONTEXT_ENDED, resource->context_ended_at, 0);
  }
  resources_retire(process, resource, action->stack);
}

// `resource` is what the handle names, or NULL.
static void diagnose(struct process *process, const struct action *action, struct resource *resource) {
  uint16_t status = action->event->head.result;
  enum status_class class = status ? status_of(action->call->runtime, status).class : STATUS_ERROR;
  // A named pool's block may come from a function that was not named.
  if (action->call->type == &handle_types[TYPE_NAMED_BLOCK]) return;
  if (!resource && !action->event->release.handle && !status) return; // releasing NULL does nothing

  if (class == STATUS_UNLOADED) {
    excuse_late_release(process, action, resource);
  } else if (class == STATUS_STICKY || (resource && !resource->context_ended_at)) {
    failures_record(process, action);
    if (resource) resource->excused = true;
  } else if (resource) {
    release_after_context(process, action, resource);
  } else if (class == STATUS_NOT_READY && !earlier_release(process, action)) {
    failures_record(process, action);
  } else {
    diagnose_unknown(process, action);
  }
}

// ---- What a release means

// NCCL accepted a communicator that is not known by that handle. So it is one whose handle was never read, or
// else one whose handle was read from a variable that the program had already put to another use.
static struct resource *unnamed_communicator(const struct rangemap *family) {
  struct resource *unread = rangemap_at_or_above(family, PLACEHOLDER_HANDLE_BIT).value;
  if (unread) return unread;
  RANGEMAP_EACH (entry, family) {
    struct resource *communicator = entry.value;
    if (communicator->came_late) return communicator;
  }
  return NULL;
}

static const struct module *calling_module(const struct stack *stack) {
  return stack->depth ? stack->addresses[0]->module : NULL;
}

// Of the resources that share a handle, a release is for the latest that its own module made. That one is
// moved to the top, from where it can be taken out.
static struct resource *choose_among_sharers(struct rangemap *family, struct resource *top,
                                             const struct stack *release) {
  struct resource **link = &top;
  while (*link && calling_module((*link)->stack) != calling_module(release)) link = &(*link)->beneath;
  struct resource *chosen = *link;
  if (!chosen || chosen == top) return top;
  *link = chosen->beneath;
  chosen->beneath = top;
  rangemap_put(family, chosen->handle, chosen);
  return chosen;
}

// The live resource that the release is for, or NULL.
static struct resource *find_released(struct process *process, const struct action *action) {
  const struct release_event *release = &action->event->release;
  const struct handle_type *type = action->call->type;
  struct rangemap *family = &process->resources.live[action->call->family];
  struct resource *resource = resources_find(process, action->call, release->handle, release->context);
  if (resource && handle_has(type, TRAIT_SHARED))
    return choose_among_sharers(family, resource, action->stack);
  if (!resource && type == &handle_types[TYPE_NCCL_COMMUNICATOR] && release->handle && was_accepted(action))
    return unnamed_communicator(family);
  return resource;
}

// Releases every resource that begins in the event's range.
static void release_range(struct process *process, const struct action *action) {
  const struct release_event *release = &action->event->release;
  for (;;) {
    struct rangemap_entry next =
        rangemap_at_or_above(&process->resources.live[action->call->family], release->handle);
    if (!next.value || next.key - release->handle >= release->bytes) return;
    resources_retire(process, next.value, action->stack);
  }
}

void releases_apply(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  struct resource *resource = find_released(process, action);
  uint64_t references = event->release.references ? event->release.references : 1;
  if (!resource || resource->context_ended_at || event->head.result)
    diagnose(process, action, resource);
  else if (handle_has(action->call->type, TRAIT_BY_RANGE))
    release_range(process, action);
  else if (resource->references > references)
    resource->references -= references;
  else
    resources_retire(process, resource, action->stack);
}
