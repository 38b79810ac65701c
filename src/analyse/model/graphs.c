#include "analyse/model/graphs.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// One allocation or free in a graph.
struct planned {
  bool acquires;
  struct resource allocation;
};
typedef LIST(struct planned) plan_list;

static void free_plan(void *value) {
  plan_list *plan = value;
  if (plan) free(plan->items);
  free(plan);
}

// The graph's plan, which is made empty if it has none.
static plan_list *plan_of(struct graphs *graphs, uint64_t graph) {
  plan_list *plan = rangemap_get(&graphs->plans, graph);
  if (plan) return plan;
  plan = NEW(plan_list);
  rangemap_put(&graphs->plans, graph, plan);
  return plan;
}

void graphs_plan(struct process *process, const struct action *action) {
  const struct plan_event *node = &action->event->plan;
  plan_list *plan = plan_of(&process->graphs, node->graph);
  struct planned *planned = LIST_ADD(*plan);
  planned->acquires = action->event->head.type == EVENT_PLAN_ACQUIRE;
  planned->allocation = (struct resource){.call = action->call,
                                          .stack = action->stack,
                                          .handle = node->address,
                                          .bytes = node->bytes,
                                          .context = node->context,
                                          .references = 1};
  if (planned->acquires) process->outcome->tally.allocations++;
}

void graphs_copy_plan(struct process *process, const struct action *action) {
  struct graphs *graphs = &process->graphs;
  const struct plan_copy_event *copy = &action->event->plan_copy;
  if (copy->graph == copy->source) return;
  if (!copy->takes_ownership) graphs_forget(graphs, copy->graph);
  const plan_list *source = rangemap_get(&graphs->plans, copy->source);
  if (source) {
    plan_list *plan = plan_of(graphs, copy->graph);
    LIST_EACH (planned, *source) *LIST_ADD(*plan) = *planned;
  }
  if (!copy->takes_ownership) return;
  // The parent destroys its child, so the program no longer has to.
  struct resource *child = rangemap_get(&process->resources.live[TYPE_GRAPH], copy->source);
  if (child) resources_retire(process, child, action->stack);
}

// An allocation that an earlier launch left is simply replaced: the driver either frees it or refuses the
// launch.
static void carry_out(struct process *process, const struct planned *planned) {
  const struct resource *allocation = &planned->allocation;
  if (!handle_has(allocation->call->type, TRAIT_BOUNDED)) return;
  if (planned->acquires) {
    resources_add(process, allocation);
    return;
  }
  struct resource *live =
      rangemap_get(&process->resources.live[allocation->call->family], allocation->handle);
  if (live) resources_retire(process, live, allocation->stack);
}

void graphs_launch(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  // An offload runtime's launch has been counted as its construct.
  if (!(event->head.flags & EVENT_FOR_OFFLOAD)) process_count_launches(process, event->work.launches);
  if (!event->work.graph) return;
  const plan_list *plan = rangemap_get(&process->graphs.plans, event->work.graph);
  if (!plan) return;
  LIST_EACH (planned, *plan) carry_out(process, planned);
}

void graphs_borrow(struct process *process, const struct action *action) {
  rangemap_put(&process->graphs.borrowed, action->event->borrow.graph, process); // any pointer marks a member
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
