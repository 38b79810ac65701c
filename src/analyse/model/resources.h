// The allocations and handles that a process holds, and the contexts that they belong to.
#pragma once

#include "analyse/model/holdings.h"
#include "base/rangemap.h"

struct action;
struct process;

struct resource {
  const struct call_kind *call; // that acquired it
  const struct stack *stack;
  const struct stack *context_ended_at; // NULL while its context lives
  uint64_t handle, bytes, context, references;
  uint64_t variable; // the address at which the call stored its handle, or 0
  struct holding holding;
  uint32_t thread;
  uint8_t flags;      // the event's
  uint8_t ways_found; // at exit: a bit for each combination of variable_find_flags
  bool loaded_by_cudart;
  bool came_late;           // its handle was read from the program's variable after the call had returned
  bool excused;             // the program tried to release it, and that fault is reported instead of a leak
  bool is_arena;            // a pool's block that a smaller one began in
  struct resource *beneath; // such an arena at the same address, or an earlier one with a shared handle
  struct resource *next_spare;
};

// Where a resource was acquired, and where it was released if it has been.
struct lifetime {
  const struct call_kind *call; // that acquired it
  const struct stack *acquired_at, *released_at;
  uint64_t handle, bytes;
};

// The most recent releases are remembered, to explain a second release or a later use.
enum { RELEASES_REMEMBERED = 1 << 14 };

struct resources {
  struct rangemap live[TYPE_COUNT]; // by family, then handle
  struct rangemap devices;          // by context: its device's number plus 1
  struct rangemap dangling;         // by address: the variables that still have a released resource's handle
  struct lifetime *released;        // by a hash of the handle; NULL until the first release
  struct resource *spares;          // a free list, since programs acquire and release at a high rate
  size_t without_context;           // how many of the live ones have `context_ended_at`
};

// Whether the address lies in the resource, and that is still usable. The resource may be NULL.
static inline bool resource_holds(const struct resource *resource, uint64_t address) {
  return resource && !resource->context_ended_at && address - resource->handle < resource->bytes;
}

// The end of its context counts as its release.
static inline struct lifetime resource_lifetime(const struct resource *resource) {
  return (struct lifetime){.call = resource->call,
                           .acquired_at = resource->stack,
                           .released_at = resource->context_ended_at,
                           .handle = resource->handle,
                           .bytes = resource->bytes};
}

// The key of a fact about the call that acquired it, for the caller to give a kind.
static inline struct fact_key resource_fact_key(const struct resource *resource) {
  return (struct fact_key){.stack = resource->stack,
                           .call = resource->call,
                           .type = resource->call->type,
                           .flags = resource->flags & EVENT_NESTED};
}

// These apply events. analyse/model/releases.h has EVENT_RELEASE.
void resources_acquire(struct process *process, const struct action *action);
void resources_name_late(struct process *process, const struct action *action);
void resources_retain(struct process *process, const struct action *action);
void resources_take_back(struct process *process, const struct action *action);
void resources_reset(struct process *process, const struct action *action);

// Adds a copy of the resource to the live ones.
void resources_add(struct process *process, const struct resource *resource);
// Ends a live resource that was released at `stack`, and all that depends on it.
void resources_retire(struct process *process, struct resource *resource, const struct stack *stack);

// Ends the context's resources. They count as leaked unless a later release shows otherwise.
void resources_end_context(struct process *process, const struct stack *stack, uint64_t context,
                           bool offload);

// The live resource with this handle, among those of the call's family; or NULL.
struct resource *resources_find(struct process *process, const struct call_kind *call, uint64_t handle,
                                uint64_t context);
// The allocation that holds `address`, or else the nearest one below, among an offload runtime's or among
// CUDA's.
struct resource *resources_block_near(const struct resources *resources, uint64_t address, bool offload);
// Of the live resource with this handle, or else of the allocation that holds this address; or NULL.
struct holding *resources_holding_at(const struct resources *resources, uint64_t address);
// What was last released under this very handle, if it is still remembered.
const struct lifetime *resources_last_released(const struct resources *resources, uint64_t handle);
// The released allocation that held `address`, if it is still remembered. Slow.
const struct lifetime *resources_released_around(const struct resources *resources, uint64_t address,
                                                 bool offload);

// Makes facts of what is still held, and releases the state.
void resources_finish(struct process *process);
