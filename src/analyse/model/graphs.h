// The allocations and frees that graphs carry out each time they are launched.
#pragma once

#include "base/rangemap.h"

#include <stdbool.h>

struct action;
struct process;

struct graphs {
  struct rangemap plans;    // by graph or executable graph
  struct rangemap borrowed; // graphs that a capture will hand back without the caller owning them anew
};

void graphs_plan(struct process *process, const struct action *action);
void graphs_copy_plan(struct process *process, const struct action *action);
void graphs_borrow(struct process *process, const struct action *action);
// For any launch; a kernel's has no handle.
void graphs_launch(struct process *process, const struct action *action);

// True, once, if the graph was borrowed.
bool graphs_return_borrowed(struct graphs *graphs, uint64_t graph);
void graphs_forget(struct graphs *graphs, uint64_t graph);
void graphs_free(struct graphs *graphs);
