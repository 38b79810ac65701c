#include "analyse/model/resources.h"

#include "analyse/model/process.h"
#include "analyse/model/releases.h"

#include <stdlib.h>

// Texture and surface objects are small numbers that each context counts from 1.
static uint64_t key_of(const struct handle_type *type, uint64_t handle, uint64_t context) {
  return handle_has(type, TRAIT_PER_CONTEXT) ? handle ^ context << 20 : handle;
}

static struct rangemap *family_of(struct resources *resources, const struct call_kind *call) {
  return &resources->live[call->family];
}

static void discard(struct resources *resources, struct resource *resource) {
  holdings_remove(&resource->holding);
  resources->swept_count -= resource->swept_at != NULL;
  resource->next_spare = resources->spares;
  resources->spares = resource;
}

static void take_out(struct resources *resources, struct resource *resource) {
  rangemap_remove(family_of(resources, resource->call),
                  key_of(resource->call->type, resource->handle, resource->context));
  if (resource->beneath)
    rangemap_put(family_of(resources, resource->call), resource->handle, resource->beneath);
  discard(resources, resource);
}

static void report_held(struct process *process, const struct resource *resource) {
  if (resource->excused) return;
  const struct handle_type *type = resource->call->type;
  bool judged = resource->swept_at || history_ended_normally(process->outcome);
  // After a kernel fault every release fails, and cudart no longer passes them on.
  struct fact *fault = process->failures.kernel_fault;
  if (fault && judged && !handle_has(type, TRAIT_OFFLOAD)) {
    if (handle_has(type, TRAIT_MEMORY))
      fact_remark(fault, ROLE_LEFT_BEHIND, resource->stack, resource->bytes);
    return;
  }
  enum fact_kind kind = resource->loaded_by_cudart ? FACT_LOADED_BY_CUDART
                        : judged                   ? FACT_LEAKED
                                                   : FACT_HELD_AT_DEATH;
  struct fact_key key = {resource->stack,
                         resource->call,
                         type,
                         kind,
                         0,
                         resource->flags & EVENT_NESTED,
                         .variant = resource->holding.standing};
  struct fact *fact = facts_add(&process->outcome->facts, key, resource->bytes);
  if (resource->swept_at) fact_remark(fact, ROLE_CONTEXT_ENDED, resource->swept_at, resource->bytes);
  if (resource->references > fact->numbers[0]) fact->numbers[0] = resource->references;
}

// A new block shows that the swept ones under it are gone for good.
static void evict_swept(struct process *process, struct rangemap *family, uint64_t start, uint64_t bytes) {
  struct resource *old = rangemap_at_or_below(family, start + bytes - 1).value;
  for (; old && old->swept_at && old->handle + old->bytes > start;
       old = rangemap_at_or_below(family, start + bytes - 1).value) {
    report_held(process, old);
    take_out(&process->resources, old);
  }
}

static bool holds(const struct resource *block, uint64_t address) {
  return block && !block->swept_at && address - block->handle < block->bytes;
}

// The memory that a pool carves this address from. An offload runtime's block may itself be a CUDA block.
static struct resource *block_around(const struct resources *resources, uint64_t address) {
  static const enum handle_type_id families[] = {TYPE_ACC_BLOCK, TYPE_OMP_BLOCK, TYPE_DEVICE_BLOCK};
  for (size_t i = 0; i < COUNT_OF(families); i++) {
    struct resource *block = rangemap_at_or_below(&resources->live[families[i]], address).value;
    if (holds(block, address)) return block;
  }
  return NULL;
}

void resources_add(struct process *process, const struct resource *resource) {
  struct resources *resources = &process->resources;
  struct rangemap *family = family_of(resources, resource->call);
  const struct handle_type *type = resource->call->type;
  if (resources->swept_count && resource->bytes && handle_has(type, TRAIT_BOUNDED))
    evict_swept(process, family, resource->handle, resource->bytes);
  struct resource *added = resources->spares ? resources->spares : NEW(struct resource);
  resources->spares = added->next_spare;
  *added = *resource;
  // The runtime gave out a live handle again, so it was released in some way that we do not see.
  struct resource *old = rangemap_put(family, key_of(type, resource->handle, resource->context), added);
  if (old && old->swept_at) report_held(process, old);
  bool is_inside = old && type == &handle_types[TYPE_ANNOUNCED_BLOCK] && resource->bytes < old->bytes;
  if (is_inside) old->is_arena = true;
  added->beneath = old;
  if (old && !is_inside && !handle_has(type, TRAIT_SHARED)) {
    added->beneath = old->beneath;
    discard(resources, old);
  }
  struct resource *memory = handle_has(type, TRAIT_POOLED) ? block_around(resources, resource->handle) : NULL;
  if (memory) holdings_give_to_pool(process, &memory->holding, pool_of(type));
  struct fact_key key = {resource->stack, resource->call, type, .flags = resource->flags & EVENT_NESTED};
  holdings_add(process, &added->holding, key, resource->bytes, resource->flags, resource->thread);
}

struct resource *resources_find(struct process *process, const struct call_kind *call, uint64_t handle,
                                uint64_t context) {
  return rangemap_get(family_of(&process->resources, call), key_of(call->type, handle, context));
}

static struct resource *find(struct process *process, const struct step *step) {
  return resources_find(process, step->call, step->event->handle, step->event->context);
}

// For these types, an acquisition's `detail` means something else.
static uint64_t receiving_variable(const struct handle_type *type, const struct event *event) {
  bool has_other_detail =
      handle_has(type, TRAIT_IS_CONTEXT | TRAIT_CUFILE) || type == &handle_types[TYPE_CODE_LIBRARY];
  return has_other_detail ? 0 : event->detail;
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

void resources_acquire(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  const struct handle_type *type = step->call->type;
  if (type == &handle_types[TYPE_GRAPH] && graphs_return_borrowed(&process->graphs, event->handle)) return;
  if (process->failures.pending.count && !handle_has(type, TRAIT_POOLED))
    failures_notice_success(process, step);
  if (handle_has(type, TRAIT_IS_CONTEXT))
    rangemap_put(&process->resources.devices, event->context,
                 (void *)(uintptr_t)((uint32_t)event->detail + 1ull));
  struct resource *held = handle_has(type, TRAIT_COUNTED) ? find(process, step) : NULL;
  if (held && !held->swept_at) {
    held->references++;
    return;
  }
  if (!(event->head.flags & EVENT_FOR_OFFLOAD)) count_acquisition(&process->outcome->tally, type);
  resources_add(process, &(struct resource){.call = step->call,
                                            .stack = step->stack,
                                            .handle = event->handle,
                                            .bytes = event->bytes,
                                            .context = event->context,
                                            .references = 1,
                                            .variable = receiving_variable(type, event),
                                            .thread = event->thread,
                                            .flags = event->head.flags,
                                            .loaded_by_cudart = type == &handle_types[TYPE_CODE_LIBRARY] &&
                                                                event->detail == 1});
}

void resources_name_late(struct process *process, const struct step *step) {
  struct resources *resources = &process->resources;
  struct rangemap *family = family_of(resources, step->call);
  uint64_t handle = step->event->handle, placeholder = step->event->detail;
  struct resource *resource = placeholder & PLACEHOLDER_HANDLE_BIT ? rangemap_get(family, placeholder) : NULL;
  if (!resource || resource->beneath) return;
  if (!handle) {
    take_out(resources, resource); // its set-up failed
  } else if (!rangemap_get(family, handle)) {
    rangemap_remove(family, placeholder);
    resource->handle = handle;
    resource->came_late = true;
    rangemap_put(family, handle, resource);
  }
}

void resources_retain(struct process *process, const struct step *step) {
  struct resource *resource = find(process, step);
  if (resource) resource->references += step->event->detail;
}

static struct grave *grave_for(const struct resources *resources, uint64_t handle) {
  return &resources->graves[(handle * 0x9E3779B97F4A7C15u >> 40) % GRAVE_COUNT];
}

const struct grave *resources_grave_of(const struct resources *resources, uint64_t handle) {
  const struct grave *grave = resources->graves ? grave_for(resources, handle) : NULL;
  return grave && grave->call && grave->handle == handle ? grave : NULL;
}

void resources_sweep(struct process *process, const struct stack *stack, uint64_t context, bool offload) {
  for (size_t family = 0; family < TYPE_COUNT; family++)
    RANGEMAP_EACH (entry, &process->resources.live[family]) {
      struct resource *resource = entry.value;
      if (resource->swept_at || resource->context != context ||
          !handle_has(resource->call->type, offload ? TRAIT_OFFLOAD : TRAIT_IN_CONTEXT))
        continue;
      resource->swept_at = stack;
      holdings_sweep(&resource->holding);
      process->resources.swept_count++;
    }
}

void resources_retire(struct process *process, struct resource *resource, const struct stack *stack) {
  struct resources *resources = &process->resources;
  const struct handle_type *type = resource->call->type;
  if (!resources->graves) resources->graves = memory_zeroed(GRAVE_COUNT * sizeof *resources->graves);
  *grave_for(resources, resource->handle) =
      (struct grave){resource->call, resource->stack, stack, resource->handle, resource->bytes};
  history_use(process->history, resource->stack)->released++;
  if (handle_has(type, TRAIT_IS_CONTEXT) && resource->context)
    resources_sweep(process, stack, resource->context, false);
  if (handle_has(type, TRAIT_PLANS)) graphs_forget(&process->graphs, resource->handle);
  if (process->cufile.longest_buffer && (handle_has(type, TRAIT_BOUNDED | TRAIT_BY_RANGE)))
    cufile_lose_memory(process, stack, resource->handle, resource->bytes);
  if (type == &handle_types[TYPE_PINNED_BLOCK] || type == &handle_types[TYPE_MANAGED_BLOCK])
    mappings_lose_host_memory(
        process, &(struct host_loss){stack, resource->handle, resource->bytes, FREED_BY_FREE, 0, 0, false});
  take_out(resources, resource);
}

static void release_range(struct process *process, const struct step *step) {
  struct rangemap *family = family_of(&process->resources, step->call);
  uint64_t start = step->event->handle;
  for (struct rangemap_entry next;
       (next = rangemap_at_or_above(family, start)).value && next.key - start < step->event->bytes;)
    resources_retire(process, next.value, step->stack);
}

// NCCL accepted a communicator that is not known by that handle. So it is one whose handle was never read, or
// else one whose handle was read from a variable that the program had already put to another use.
static struct resource *unnamed_communicator(const struct rangemap *family) {
  struct resource *unread = rangemap_at_or_above(family, PLACEHOLDER_HANDLE_BIT).value;
  if (unread) return unread;
  RANGEMAP_EACH (entry, family)
    if (((struct resource *)entry.value)->came_late) return entry.value;
  return NULL;
}

static const struct module *calling_module(const struct stack *stack) {
  return stack->depth ? stack->addresses[0]->module : NULL;
}

// Of those that share a handle, a release is for the latest that its own module made. That is moved to the
// top.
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

static struct resource *find_released(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  struct rangemap *family = family_of(&process->resources, step->call);
  struct resource *resource = find(process, step);
  if (resource && handle_has(step->call->type, TRAIT_SHARED))
    return choose_among_sharers(family, resource, step->stack);
  if (resource || step->call->type != &handle_types[TYPE_NCCL_COMMUNICATOR]) return resource;
  bool was_accepted = event->handle && !event->head.result && !(event->head.flags & EVENT_IN_CALL);
  return was_accepted ? unnamed_communicator(family) : NULL;
}

void resources_release(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  struct resource *resource = find_released(process, step);
  if (!resource || resource->swept_at || event->head.result) {
    const struct grave *grave = resources_grave_of(&process->resources, event->handle);
    releases_diagnose(process, step, resource,
                      grave && grave->call->family == step->call->family ? grave : NULL);
  } else if (handle_has(step->call->type, TRAIT_BY_RANGE)) {
    release_range(process, step);
  } else if (resource->references > (event->detail ? event->detail : 1)) {
    resource->references -= event->detail ? event->detail : 1;
  } else {
    resources_retire(process, resource, step->stack);
  }
}

void resources_take_back(struct process *process, const struct step *step) {
  struct rangemap *family = family_of(&process->resources, step->call);
  uint64_t start = step->event->handle, bytes = step->event->bytes ? step->event->bytes : 1;
  for (uint64_t from = start; from >= start;) {
    struct resource *block = rangemap_at_or_above(family, from).value;
    if (!block || block->handle - start >= bytes) break;
    if (block->is_arena && block->handle == start && block->bytes >= bytes) { // it is what is being cleared
      from = start + 1;
      continue;
    }
    history_use(process->history, block->stack)->released++;
    take_out(&process->resources, block);
  }
}

void resources_reset(struct process *process, const struct step *step) {
  const struct resource *primary = find(process, step);
  if (step->event->head.result)
    failures_record(process, step);
  else if (primary && primary->context)
    resources_sweep(process, step->stack, primary->context, false);
}

static bool is_block(const struct handle_type *type, bool offload) {
  return handle_has(type, TRAIT_BOUNDED) && handle_has(type, TRAIT_OFFLOAD) == offload;
}

struct resource *resources_block_near(const struct resources *resources, uint64_t address, bool offload) {
  struct resource *nearest = NULL;
  for (size_t family = 0; family < TYPE_COUNT; family++) {
    if (!is_block(&handle_types[family], offload)) continue;
    struct resource *block = rangemap_at_or_below(&resources->live[family], address).value;
    if (!block) continue;
    if (!block->swept_at && address - block->handle < block->bytes) return block;
    if (!nearest || block->handle > nearest->handle) nearest = block;
  }
  return nearest;
}

// A pool's first block has the address of the pool's memory, and is what the program means.
struct holding *resources_holding_at(const struct resources *resources, uint64_t address) {
  for (size_t family = TYPE_TORCH_BLOCK; family < TYPE_TORCH_BLOCK + POOL_COUNT; family++) {
    struct resource *block = rangemap_at_or_below(&resources->live[family], address).value;
    if (holds(block, address)) return &block->holding;
  }
  struct resource *found = block_around(resources, address);
  for (size_t family = 0; !found && family < TYPE_COUNT; family++)
    found = rangemap_get(&resources->live[family], address);
  return found ? &found->holding : NULL;
}

const struct grave *resources_grave_at(const struct resources *resources, uint64_t address, bool offload) {
  if (!resources->graves) return NULL;
  const struct grave *grave = resources_grave_of(resources, address);
  if (grave && is_block(grave->call->type, offload)) return grave;
  for (grave = resources->graves; grave < resources->graves + GRAVE_COUNT; grave++)
    if (address - grave->handle < grave->bytes && is_block(grave->call->type, offload)) return grave;
  return NULL;
}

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
  for (struct resource *spare; (spare = resources->spares); free(spare))
    resources->spares = spare->next_spare;
  rangemap_free(&resources->devices, NULL);
  rangemap_free(&resources->dangling, NULL);
  free(resources->graves);
}
