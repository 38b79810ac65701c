#include "analyse/model/costs.h"

#include "analyse/model/process.h"

#include <stdlib.h>
#include <string.h>

enum { MAPPINGS_REMEMBERED = 1024, SMALLEST_MAPPING = 1024, FEWEST_REPEATS = 10, FEWEST_BYTES = 1000 * 1000 };
enum { FEWEST_ALLOCATIONS = 100, FEWEST_ROUNDS = 20 };

// By CUPTI's numbering.
static const char *const directions[] = {"unknown direction", "host to device",  "device to host",
                                         "host to array",     "array to host",   "array to array",
                                         "array to device",   "device to array", "device to device",
                                         "host to host",      "peer to peer"};

void cost_add(struct cost *sum, const struct cost *more) {
  if (!sum->count || more->least < sum->least) sum->least = more->least;
  if (more->most > sum->most) sum->most = more->most;
  sum->count += more->count;
  sum->total += more->total;
  sum->bytes += more->bytes;
}

void costs_add(struct costs *costs, struct cost cost) {
  void **slot = table_slot(&costs->by_key, &cost.key, sizeof cost.key);
  if (!*slot) (*LIST_ADD(costs->all) = *slot = NEW(struct cost))->key = cost.key;
  cost_add(*slot, &cost);
}

struct waste *costs_add_waste(struct costs *costs, struct waste waste) {
  void **slot = table_slot(&costs->by_key, &waste.key, sizeof waste.key);
  if (!*slot) (*LIST_ADD(costs->waste) = *slot = NEW(struct waste))->key = waste.key;
  struct waste *sum = *slot;
  sum->count += waste.count;
  sum->bytes += waste.bytes;
  sum->is_needed |= waste.is_needed;
  return sum;
}

// NULL for a call that has not been described.
static const char *name_of(const struct process *process, const struct timing *timing) {
  if (timing->kind == TIMING_FILL) return "fill";
  if (timing->kind == TIMING_COPY) return directions[timing->name < COUNT_OF(directions) ? timing->name : 0];
  if (timing->kind != TIMING_CALL) {
    const char *name = rangemap_get(&process->names, timing->name);
    return name ? name : "unnamed";
  }
  const struct call_kind *call =
      timing->name < process->calls.count ? process->calls.items[timing->name].kind : NULL;
  return call ? call->name : NULL;
}

static void count_timing(struct costs *costs, const struct timing *timing, const char *name,
                         const struct stack *stack) {
  uint64_t time = timing->end - timing->start;
  enum cost_kind kind = timing->kind == TIMING_CALL     ? COST_CALL
                        : timing->kind == TIMING_KERNEL ? COST_KERNEL
                                                        : COST_COPY;
  struct cost cost = {{kind, name, NULL}, 1, time, time, time, timing->bytes};
  costs_add(costs, cost);
  cost.key = (struct cost_key){COST_CONSTRUCT, name, stack};
  if (timing->flags & TIMING_COMPUTES) costs_add(costs, cost);
  if (timing->flags & (TIMING_SAME_DATA | TIMING_NEW_DATA))
    costs_add_waste(costs,
                    (struct waste){{WASTE_COPY, stack}, 1, timing->bytes, timing->flags & TIMING_NEW_DATA});
}

bool costs_learn_timing(struct process *process, const struct description *description) {
  struct timing timing;
  memcpy(&timing, description->numbers, sizeof timing);
  if (timing.kind >= TIMING_KIND_LIMIT) return true;
  const char *name = name_of(process, &timing);
  const struct stack *stack = process_stack(process, timing.stack);
  if (!name || !stack) return false;
  if (timing.end < timing.start) timing.end = timing.start; // the clock was set back
  if (timing.kind <= TIMING_FILL && !(timing.flags & TIMING_NESTED))
    count_timing(&process->costs, &timing, name, stack);
  process_note_time(process, timing.end);
  const struct watcher *watcher = process->history->watcher;
  if (watcher) watcher->on_timing(watcher->context, process->outcome, &timing, name);
  return true;
}

void costs_note_mapping(struct costs *costs, const struct stack *stack, uint64_t start, uint64_t bytes) {
  if (bytes < SMALLEST_MAPPING) return;
  if (!costs->mapped) costs->mapped = memory_zeroed(MAPPINGS_REMEMBERED * sizeof *costs->mapped);
  uint64_t hash =
      ((start * 0x9E3779B97F4A7C15u + bytes) * 0x9E3779B97F4A7C15u + stack->number) * 0x9E3779B97F4A7C15u;
  uint64_t *slot = &costs->mapped[(hash >> 40) % MAPPINGS_REMEMBERED];
  if (*slot == hash) costs_add_waste(costs, (struct waste){{WASTE_MAPPING, stack}, 1, bytes, false});
  *slot = hash;
}

// Blocks from a pool, stream-ordered ones included, are cheap.
void costs_note_allocations(struct costs *costs, const struct stack *stack, const struct handle_type *type,
                            uint64_t count, uint64_t bytes, uint64_t most_at_once) {
  static const enum handle_type_id dear[] = {TYPE_DEVICE_BLOCK,      TYPE_MANAGED_BLOCK, TYPE_PINNED_BLOCK,
                                             TYPE_HOST_REGISTRATION, TYPE_ACC_BLOCK,     TYPE_OMP_BLOCK};
  for (size_t i = 0;
       count >= FEWEST_ALLOCATIONS && count / FEWEST_ROUNDS >= most_at_once && i < COUNT_OF(dear); i++)
    if (type == &handle_types[dear[i]])
      costs_add_waste(costs, (struct waste){{WASTE_ALLOCATION, stack}, count, bytes, false});
}

void costs_merge(struct costs *run, const struct costs *process) {
  LIST_EACH (cost, process->all) costs_add(run, **cost);
  LIST_EACH (each, process->waste) {
    const struct waste *waste = *each;
    bool is_large = waste->key.kind == WASTE_ALLOCATION || waste->bytes >= FEWEST_BYTES;
    if (is_large && waste->count >= FEWEST_REPEATS && !waste->is_needed) costs_add_waste(run, *waste);
  }
}

void costs_free(struct costs *costs) {
  table_free(&costs->by_key, free);
  free(costs->all.items);
  free(costs->waste.items);
  free(costs->mapped);
}
