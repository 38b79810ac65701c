#include "analyse/model/graphs.h"

#include "analyse/model/process.h"

#include <stdlib.h>

struct planned {
  bool acquires;
  struct resource block;
};
typedef LIST(struct planned) plan;

static void free_plan(void *value) {
  plan *steps = value;
  if (steps) free(steps->items);
  free(steps);
}

static plan *plan_of(struct graphs *graphs, uint64_t graph) {
  plan *steps = rangemap_get(&graphs->plans, graph);
  if (!steps) rangemap_put(&graphs->plans, graph, steps = NEW(plan));
  return steps;
}

void graphs_plan(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  plan *steps = plan_of(&process->graphs, event->detail);
  bool acquires = event->head.type == EVENT_PLAN_ACQUIRE;
  process->outcome->tally.allocations += acquires;
  *LIST_ADD(*steps) = (struct planned){acquires,
                                       {.call = step->call,
                                        .stack = step->stack,
                                        .handle = event->handle,
                                        .bytes = event->bytes,
                                        .context = event->context,
                                        .references = 1}};
}

void graphs_copy_plan(struct process *process, const struct step *step) {
  struct graphs *graphs = &process->graphs;
  uint64_t to = step->event->handle, from = step->event->detail;
  bool moves_child = step->event->bytes; // into a parent graph, which then owns it
  if (to == from) return;
  if (!moves_child) graphs_forget(graphs, to);
  const plan *source = rangemap_get(&graphs->plans, from);
  if (source) {
    plan *copy = plan_of(graphs, to);
    LIST_EACH (planned, *source) *LIST_ADD(*copy) = *planned;
  }
  struct resource *child = moves_child ? rangemap_get(&process->resources.live[TYPE_GRAPH], from) : NULL;
  if (child) resources_retire(process, child, step->stack);
}

// A block that an earlier launch left is simply replaced: the driver either frees it or refuses the launch.
void graphs_launch(struct process *process, const struct step *step) {
  process_count_launches(process, step->event->head.flags & EVENT_FOR_OFFLOAD ? 0 : step->event->bytes);
  const plan *steps = step->event->handle ? rangemap_get(&process->graphs.plans, step->event->handle) : NULL;
  if (!steps) return;
  LIST_EACH (planned, *steps) {
    if (!handle_has(planned->block.call->type, TRAIT_BOUNDED)) continue;
    struct resource *block =
        rangemap_get(&process->resources.live[planned->block.call->family], planned->block.handle);
    if (planned->acquires)
      resources_add(process, &planned->block);
    else if (block)
      resources_retire(process, block, planned->block.stack);
  }
}

void graphs_borrow(struct process *process, const struct step *step) {
  rangemap_put(&process->graphs.borrowed, step->event->handle, process);
}

bool graphs_return_borrowed(struct graphs *graphs, uint64_t graph) {
  return rangemap_remove(&graphs->borrowed, graph);
}

void graphs_forget(struct graphs *graphs, uint64_t graph) {
  free_plan(rangemap_remove(&graphs->plans, graph));
  rangemap_remove(&graphs->borrowed, graph);
}

void graphs_free(struct graphs *graphs) {
  rangemap_free(&graphs->plans, free_plan);
  rangemap_free(&graphs->borrowed, NULL);
}
