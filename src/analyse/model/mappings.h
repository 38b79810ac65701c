// The model's own present table: which host ranges a device would hold, whether or not there is a device.
#pragma once

#include "analyse/model/facts.h"
#include "base/rangemap.h"
#include "format/event.h"

struct action;
struct process;

struct pointer_use {
  struct present_table *table;
  uint64_t pointer;
  uint32_t thread;
};

struct mappings {
  struct rangemap tables;        // by device
  struct rangemap declared;      // spans that are present on every device
  struct rangemap sections;      // that have been mapped, by start, until their host memory goes
  LIST(struct pointer_use) uses; // of dangling pointers, by constructs that are about to run
};

void mappings_map(struct process *process, const struct action *action);
void mappings_unmap(struct process *process, const struct action *action);
void mappings_require(struct process *process, const struct action *action);
void mappings_construct(struct process *process, const struct action *action);
void mappings_compare(struct process *process, const struct action *action);
void mappings_shut_down(struct process *process, const struct action *action);
void mappings_host_free(struct process *process, const struct action *action);

// Whether this host address is or was mapped, or was said to be, on any device.
bool mappings_know_address(const struct process *process, uint64_t address);

// A range that stopped being the program's at `stack`.
struct host_loss {
  const struct stack *stack;
  uint64_t start, bytes;
  enum host_free how;
  uint64_t frame; // for FREED_BY_RETURN: the function's index in the stack, and its thread
  uint32_t thread;
  bool reaches_top; // of that frame
};
// The other ways may lose a part of an allocation. A size of 1 means that the allocator does not tell it.
static inline bool host_loss_is_whole_allocation(const struct host_loss *loss) {
  return loss->how == FREED_BY_FREE && loss->bytes > 1;
}
void mappings_lose_host_memory(struct process *process, const struct host_loss *loss);

// Of the mapping that holds this host address, on any device; or NULL.
struct holding *mappings_holding_at(const struct process *process, uint64_t address);

// Makes facts of what is still mapped, and releases the state.
void mappings_finish(struct process *process);
