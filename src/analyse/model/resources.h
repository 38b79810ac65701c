// The blocks and handles that a process holds, and the contexts that they belong to.
#pragma once

#include "analyse/model/holdings.h"
#include "base/rangemap.h"

struct process;
struct step;

struct resource {
  const struct call_kind *call; // that acquired it
  const struct stack *stack;
  const struct stack *swept_at; // where its context ended, if it has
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

// The most recent releases are remembered, to explain a second release or a later use.
enum { GRAVE_COUNT = 1 << 14 };
struct grave {
  const struct call_kind *call; // that acquired it
  const struct stack *acquired_at, *released_at;
  uint64_t handle, bytes;
};

struct resources {
  struct rangemap live[TYPE_COUNT]; // by family, then handle
  struct rangemap devices;          // by context: its device's number plus 1
  struct rangemap dangling;         // by address: the variables that still have a released resource's handle
  struct grave *graves;
  struct resource *spares;
  size_t swept_count;
};

void resources_acquire(struct process *process, const struct step *step);
void resources_name_late(struct process *process, const struct step *step);
void resources_retain(struct process *process, const struct step *step);
void resources_release(struct process *process, const struct step *step);
void resources_take_back(struct process *process, const struct step *step);
void resources_reset(struct process *process, const struct step *step);

// The same for a block that a graph allocates or frees when it is launched.
void resources_add(struct process *process, const struct resource *resource);
void resources_retire(struct process *process, struct resource *resource, const struct stack *stack);

// Ends the context's resources. They count as leaked unless a later release shows otherwise.
void resources_sweep(struct process *process, const struct stack *stack, uint64_t context, bool offload);

// The live resource with this handle, among those of the call's family; or NULL.
struct resource *resources_find(struct process *process, const struct call_kind *call, uint64_t handle,
                                uint64_t context);
// The block that holds `address`, or else the nearest one below, among an offload runtime's or among CUDA's.
struct resource *resources_block_near(const struct resources *resources, uint64_t address, bool offload);
// Of the live resource with this handle, or else of the block that holds this address; or NULL.
struct holding *resources_holding_at(const struct resources *resources, uint64_t address);
// What was last released under this very handle, if it is still remembered.
const struct grave *resources_grave_of(const struct resources *resources, uint64_t handle);
// The released block that held `address`, if it is still remembered. Slow.
const struct grave *resources_grave_at(const struct resources *resources, uint64_t address, bool offload);

// Makes facts of what is still held, and releases the state.
void resources_finish(struct process *process);
