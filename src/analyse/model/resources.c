#include "analyse/model/resources.h"

#include "analyse/model/process.h"
#include "base/invariant.h"

#include <stdlib.h>

// ---- The table of live resources

// Texture and surface objects are small numbers that each context counts from 1, so their key has both.
static uint64_t key_of(const struct handle_type *type, uint64_t handle, uint64_t context) {
  return handle_has(type, TRAIT_PER_CONTEXT) ? handle ^ context << 20 : handle;
}

static struct rangemap *family_of(struct resources *resources, const struct call_kind *call) {
  return &resources->live[call->family];
}

struct resource *resources_find(struct process *process, const struct call_kind *call, uint64_t handle,
                                uint64_t context) {
  return rangemap_get(family_of(&process->resources, call), key_of(call->type, handle, context));
}

// For a resource that is no longer in the table.
static void discard(struct resources *resources, struct resource *resource) {
  holdings_remove(&resource->holding);
  if (resource->context_ended_at) {
    ASSERT(resources->without_context > 0);
    resources->without_context--;
  }
  resource->next_spare = resources->spares;
  resources->spares = resource;
}

static void take_out(struct resources *resources, struct resource *resource) {
  struct rangemap *family = family_of(resources, resource->call);
  rangemap_remove(family, key_of(resource->call->type, resource->handle, resource->context));
  if (resource->beneath) rangemap_put(family, resource->handle, resource->beneath);
  discard(resources, resource);
}

// Makes a fact of a resource that the program has not released, and now never will.
static void report_held(struct process *process, const struct resource *resource) {
  if (resource->excused) return;
  const struct handle_type *type = resource->call->type;
  bool had_its_chance = resource->context_ended_at || history_ended_normally(process->outcome);

  // After a kernel fault every release fails, and cudart no longer passes them on.
  struct fact *fault = process->failures.kernel_fault;
  if (fault && had_its_chance && !handle_has(type, TRAIT_OFFLOAD)) {
    if (handle_has(type, TRAIT_MEMORY))
      fact_remark(fault, ROLE_LEFT_BEHIND, resource->stack, resource->bytes);
    return;
  }

  struct fact_key key = resource_fact_key(resource);
  key.kind = had_its_chance ? FACT_LEAKED : FACT_HELD_AT_DEATH;
  if (resource->loaded_by_cudart) key.kind = FACT_LOADED_BY_CUDART;
  key.variant = resource->holding.standing;
  struct fact *fact = facts_add(&process->outcome->facts, key, resource->bytes);
  if (resource->context_ended_at)
    fact_remark(fact, ROLE_CONTEXT_ENDED, resource->context_ended_at, resource->bytes);
  if (resource->references > fact->details.held.references)
    fact->details.held.references = resource->references;
}

// ---- Acquiring

// A new allocation shows that those under it whose context has ended are gone for good.
static void evict_overlapped(struct process *process, struct rangemap *family, uint64_t start,
                             uint64_t bytes) {
  for (;;) {
    struct resource *old = rangemap_at_or_below(family, start + bytes - 1).value;
    if (!old || !old->context_ended_at || old->handle + old->bytes <= start) return;
    report_held(process, old);
    take_out(&process->resources, old);
  }
}

// The allocation that a pool carves this address from. An offload runtime's may itself be one of CUDA's.
static struct resource *allocation_around(const struct resources *resources, uint64_t address) {
  static const enum handle_type_id families[] = {TYPE_ACC_BLOCK, TYPE_OMP_BLOCK, TYPE_DEVICE_BLOCK};
  for (size_t i = 0; i < COUNT_OF(families); i++) {
    struct resource *allocation = rangemap_at_or_below(&resources->live[families[i]], address).value;
    if (resource_holds(allocation, address)) return allocation;
  }
  return NULL;
}

// The runtime gave out a handle that was live. Unless the two can exist together, the old one was released in
// some way that we do not see.
static void replace(struct process *process, struct resource *old, struct resource *added) {
  const struct handle_type *type = added->call->type;
  if (old->context_ended_at) report_held(process, old);
  bool is_inside = type == &handle_types[TYPE_ANNOUNCED_BLOCK] && added->bytes < old->bytes;
  if (is_inside) old->is_arena = true;
  if (is_inside || handle_has(type, TRAIT_SHARED)) {
    added->beneath = old;
  } else {
    added->beneath = old->beneath;
    discard(&process->resources, old);
  }
}

void resources_add(struct process *process, const struct resource *resource) {
  struct resources *resources = &process->resources;
  struct rangemap *family = family_of(resources, resource->call);
  const struct handle_type *type = resource->call->type;
  if (resources->without_context && resource->bytes && handle_has(type, TRAIT_BOUNDED))
    evict_overlapped(process, family, resource->handle, resource->bytes);

  struct resource *added = resources->spares ? resources->spares : NEW(struct resource);
  resources->spares = added->next_spare;
  *added = *resource;
  struct resource *old = rangemap_put(family, key_of(type, resource->handle, resource->context), added);
  if (old) replace(process, old, added);
  order_note_resource(process, added);

  if (handle_has(type, TRAIT_POOLED)) {
    struct resource *memory = allocation_around(resources, resource->handle);
    if (memory) holdings_give_to_pool(process, &memory->holding, pool_of(type));
  }
  holdings_add(process, &added->holding, resource_fact_key(resource), resource->bytes, resource->flags,
               resource->thread);
}

static void count_acquisition(struct tally *tally, const struct handle_type *type) {
  if (handle_has(type, TRAIT_POOLED))
    tally->pool_blocks++;
  else if (handle_has(type, TRAIT_BOUNDED | TRAIT_ON_DEVICE))
    tally->allocations++;
  else if (type == &handle_types[TYPE_STREAM])
    tally->streams++;
  else if (type == &handle_types[TYPE_EVENT])
    tally->events++;
  else
    tally->other_handles++;
}

void resources_acquire(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  const struct acquire_event *acquired = &event->acquire;
  const struct handle_type *type = action->call->type;
  if (type == &handle_types[TYPE_GRAPH] && graphs_return_borrowed(&process->graphs, acquired->handle)) return;
  if (process->failures.pending.count && !handle_has(type, TRAIT_POOLED))
    failures_notice_success(process, action);
  if (handle_has(type, TRAIT_IS_CONTEXT)) {
    uintptr_t device_plus_one = (uintptr_t)(uint32_t)acquired->device + 1;
    rangemap_put(&process->resources.devices, acquired->context, (void *)device_plus_one);
  }
  if (handle_has(type, TRAIT_COUNTED)) {
    struct resource *held = resources_find(process, action->call, acquired->handle, acquired->context);
    if (held && !held->context_ended_at) {
      held->references++;
      return;
    }
  }

  if (!(event->head.flags & EVENT_FOR_OFFLOAD)) count_acquisition(&process->outcome->tally, type);
  struct resource resource = {.call = action->call,
                              .stack = action->stack,
                              .handle = acquired->handle,
                              .bytes = acquired->bytes,
                              .context = acquired->context,
                              .references = 1,
                              .thread = event->thread,
                              .flags = event->head.flags};
  if (type == &handle_types[TYPE_CODE_LIBRARY])
    resource.loaded_by_cudart = acquired->is_loaded_by_cudart == 1;
  else if (!handle_has(type, TRAIT_IS_CONTEXT | TRAIT_CUFILE))
    resource.variable = acquired->variable;
  resources_add(process, &resource);
}

void resources_name_late(struct process *process, const struct action *action) {
  const struct late_handle_event *late = &action->event->late_handle;
  if (!(late->placeholder & PLACEHOLDER_HANDLE_BIT)) return;
  struct rangemap *family = family_of(&process->resources, action->call);
  struct resource *resource = rangemap_get(family, late->placeholder);
  if (!resource || resource->beneath) return;
  if (!late->handle) {
    take_out(&process->resources, resource); // its set-up failed
  } else if (!rangemap_get(family, late->handle)) {
    rangemap_remove(family, late->placeholder);
    resource->handle = late->handle;
    resource->came_late = true;
    rangemap_put(family, late->handle, resource);
  }
}

void resources_retain(struct process *process, const struct action *action) {
  const struct retain_event *retained = &action->event->retain;
  struct resource *resource = resources_find(process, action->call, retained->handle, 0);
  if (resource) resource->references += retained->references;
}

// ---- Releasing

static struct lifetime *released_slot(const struct resources *resources, uint64_t handle) {
  return &resources->released[(handle * 0x9E3779B97F4A7C15u >> 40) % RELEASES_REMEMBERED];
}

void resources_end_context(struct process *process, const struct stack *stack, uint64_t context,
                           bool offload) {
  order_end_context(process);
  unsigned goes_with_context = offload ? TRAIT_OFFLOAD : TRAIT_IN_CONTEXT;
  for (size_t family = 0; family < TYPE_COUNT; family++)
    RANGEMAP_EACH (entry, &process->resources.live[family]) {
      struct resource *resource = entry.value;
      if (resource->context_ended_at || resource->context != context) continue;
      if (!handle_has(resource->call->type, goes_with_context)) continue;
      resource->context_ended_at = stack;
      holdings_end_with_context(&resource->holding);
      process->resources.without_context++;
    }
}

void resources_retire(struct process *process, struct resource *resource, const struct stack *stack) {
  struct resources *resources = &process->resources;
  const struct handle_type *type = resource->call->type;
  if (!resources->released)
    resources->released = memory_zeroed(RELEASES_REMEMBERED * sizeof *resources->released);
  struct lifetime *lifetime = released_slot(resources, resource->handle);
  *lifetime = resource_lifetime(resource);
  lifetime->released_at = stack;
  history_use(process->history, resource->stack)->released++;

  if (handle_has(type, TRAIT_IS_CONTEXT) && resource->context)
    resources_end_context(process, stack, resource->context, false);
  order_forget_resource(process, resource, stack);
  if (handle_has(type, TRAIT_PLANS)) graphs_forget(&process->graphs, resource->handle);
  if (process->cufile.longest_buffer && handle_has(type, TRAIT_BOUNDED | TRAIT_BY_RANGE))
    cufile_lose_memory(process, stack, resource->handle, resource->bytes);
  // These two are host memory as well, which a directive may have mapped.
  if (type == &handle_types[TYPE_PINNED_BLOCK] || type == &handle_types[TYPE_MANAGED_BLOCK]) {
    struct host_loss loss = {
        .stack = stack, .start = resource->handle, .bytes = resource->bytes, .how = FREED_BY_FREE};
    mappings_lose_host_memory(process, &loss);
  }
  take_out(resources, resource);
}

void resources_take_back(struct process *process, const struct action *action) {
  const struct take_back_event *taken = &action->event->take_back;
  struct rangemap *family = family_of(&process->resources, action->call);
  uint64_t start = taken->start;
  uint64_t bytes = taken->bytes ? taken->bytes : 1;
  uint64_t from = start;
  while (from >= start) { // it wraps round at the end of the address space
    struct resource *block = rangemap_at_or_above(family, from).value;
    if (!block || block->handle - start >= bytes) break;
    bool is_being_cleared = block->is_arena && block->handle == start && block->bytes >= bytes;
    if (is_being_cleared) { // an arena outlasts the blocks in it
      from = start + 1;
      continue;
    }
    history_use(process->history, block->stack)->released++;
    take_out(&process->resources, block);
  }
}

void resources_reset(struct process *process, const struct action *action) {
  if (action->event->head.result) {
    failures_record(process, action);
    return;
  }
  const struct resource *primary = resources_find(process, action->call, action->event->reset.device, 0);
  if (primary && primary->context) resources_end_context(process, action->stack, primary->context, false);
}

// ---- Finding allocations by address

static bool is_allocation(const struct handle_type *type, bool offload) {
  return handle_has(type, TRAIT_BOUNDED) && handle_has(type, TRAIT_OFFLOAD) == offload;
}

struct resource *resources_block_near(const struct resources *resources, uint64_t address, bool offload) {
  struct resource *nearest = NULL;
  for (size_t family = 0; family < TYPE_COUNT; family++) {
    if (!is_allocation(&handle_types[family], offload)) continue;
    struct resource *below = rangemap_at_or_below(&resources->live[family], address).value;
    if (!below) continue;
    if (resource_holds(below, address)) return below;
    if (!nearest || below->handle > nearest->handle) nearest = below;
  }
  return nearest;
}

// A pool's first block has the address of the pool's memory, and is what the program means. So pools come
// first.
struct holding *resources_holding_at(const struct resources *resources, uint64_t address) {
  for (unsigned pool = 0; pool < POOL_COUNT; pool++) {
    struct resource *block = rangemap_at_or_below(&resources->live[pool_block_types[pool]], address).value;
    if (resource_holds(block, address)) return &block->holding;
  }
  struct resource *found = allocation_around(resources, address);
  for (size_t family = 0; !found && family < TYPE_COUNT; family++)
    found = rangemap_get(&resources->live[family], address);
  return found ? &found->holding : NULL;
}

const struct lifetime *resources_last_released(const struct resources *resources, uint64_t handle) {
  if (!resources->released) return NULL;
  const struct lifetime *released = released_slot(resources, handle);
  return released->call && released->handle == handle ? released : NULL;
}

const struct lifetime *resources_released_around(const struct resources *resources, uint64_t address,
                                                 bool offload) {
  if (!resources->released) return NULL;
  const struct lifetime *exact = resources_last_released(resources, address);
  if (exact && is_allocation(exact->call->type, offload)) return exact;
  for (size_t i = 0; i < RELEASES_REMEMBERED; i++) {
    const struct lifetime *released = &resources->released[i];
    if (address - released->handle < released->bytes && is_allocation(released->call->type, offload))
      return released;
  }
  return NULL;
}

// ---- The end of the process

void resources_finish(struct process *process) {
  struct resources *resources = &process->resources;
  for (size_t family = 0; family < TYPE_COUNT; family++) {
    RANGEMAP_EACH (entry, &resources->live[family])
      for (struct resource *resource = entry.value; resource; resource = resource->beneath) {
        report_held(process, resource);
        discard(resources, resource);
      }
    rangemap_free(&resources->live[family], NULL);
  }
  while (resources->spares) {
    struct resource *spare = resources->spares;
    resources->spares = spare->next_spare;
    free(spare);
  }
  rangemap_free(&resources->devices, NULL);
  rangemap_free(&resources->dangling, NULL);
  free(resources->released);
}
