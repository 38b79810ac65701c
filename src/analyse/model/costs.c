#include "analyse/model/costs.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// A mapping is wasted if the same stack made the same one recently. Small ones cost too little to follow.
enum { MAPPINGS_REMEMBERED = 1024, SMALLEST_MAPPING = 1024 };
// Allocations are wasted if a stack makes many, and goes through what it holds at once many times over.
enum { FEWEST_ALLOCATIONS = 100, FEWEST_ROUNDS = 20 };
// Less waste than this is not worth a word.
enum { FEWEST_REPEATS = 10, FEWEST_BYTES = 1000 * 1000 };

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
  if (!*slot) {
    struct cost *added = NEW(struct cost);
    added->key = cost.key;
    *LIST_ADD(costs->all) = added;
    *slot = added;
  }
  cost_add(*slot, &cost);
}

struct waste *costs_add_waste(struct costs *costs, struct waste waste) {
  void **slot = table_slot(&costs->by_key, &waste.key, sizeof waste.key);
  if (!*slot) {
    struct waste *added = NEW(struct waste);
    added->key = waste.key;
    *LIST_ADD(costs->waste) = added;
    *slot = added;
  }
  struct waste *sum = *slot;
  sum->count += waste.count;
  sum->bytes += waste.bytes;
  sum->is_needed |= waste.is_needed;
  return sum;
}

// NULL for a call that has not been described.
static const char *name_of(const struct process *process, const struct timing *timing) {
  switch (timing->kind) {
  case TIMING_FILL: return "fill";
  case TIMING_COPY: return directions[timing->direction < COUNT_OF(directions) ? timing->direction : 0];
  case TIMING_CALL: {
    const struct call_kind *call = process_call(process, timing->call);
    return call ? call->name : NULL;
  }
  default: {
    const char *name = rangemap_get(&process->names, timing->name);
    return name ? name : "unnamed";
  }
  }
}

// COST_KIND_COUNT for NVTX's ranges and marks, which cost nothing themselves.
static enum cost_kind cost_kind_of(const struct timing *timing) {
  switch (timing->kind) {
  case TIMING_CALL: return COST_CALL;
  case TIMING_KERNEL: return COST_KERNEL;
  case TIMING_COPY:
  case TIMING_FILL: return COST_COPY;
  default: return COST_KIND_COUNT;
  }
}

static void count_timing(struct costs *costs, const struct timing *timing, const char *name,
                         const struct stack *stack) {
  enum cost_kind kind = cost_kind_of(timing);
  // A nested call's time is part of the outer call's.
  if (kind == COST_KIND_COUNT || (timing->flags & TIMING_NESTED)) return;
  uint64_t time = timing->end - timing->start;
  struct cost cost = {.key = {.kind = kind, .name = name},
                      .count = 1,
                      .total = time,
                      .least = time,
                      .most = time,
                      .bytes = timing->bytes};
  costs_add(costs, cost);
  if (timing->flags & TIMING_COMPUTES) {
    cost.key = (struct cost_key){COST_CONSTRUCT, name, stack};
    costs_add(costs, cost);
  }
  if (timing->flags & (TIMING_SAME_DATA | TIMING_NEW_DATA)) {
    bool is_needed = timing->flags & TIMING_NEW_DATA;
    costs_add_waste(
        costs, (struct waste){
                   .key = {WASTE_COPY, stack}, .count = 1, .bytes = timing->bytes, .is_needed = is_needed});
  }
}

bool costs_learn_timing(struct process *process, const struct timing *recorded) {
  struct timing timing = *recorded;
  if (timing.kind >= TIMING_KIND_LIMIT) return true; // a later version's, which changes no finding
  const char *name = name_of(process, &timing);
  const struct stack *stack = process_stack(process, timing.stack);
  if (!name || !stack) return false;
  if (timing.end < timing.start) timing.end = timing.start; // the clock was set back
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
  if (*slot == hash)
    costs_add_waste(costs, (struct waste){.key = {WASTE_MAPPING, stack}, .count = 1, .bytes = bytes});
  *slot = hash;
}

// Blocks from a pool, stream-ordered ones included, are cheap.
void costs_note_allocations(struct costs *costs, const struct stack *stack, const struct handle_type *type,
                            uint64_t count, uint64_t bytes, uint64_t most_at_once) {
  static const enum handle_type_id dear[] = {TYPE_DEVICE_BLOCK,      TYPE_MANAGED_BLOCK, TYPE_PINNED_BLOCK,
                                             TYPE_HOST_REGISTRATION, TYPE_ACC_BLOCK,     TYPE_OMP_BLOCK};
  if (count < FEWEST_ALLOCATIONS || count / FEWEST_ROUNDS < most_at_once) return;
  for (size_t i = 0; i < COUNT_OF(dear); i++)
    if (type == &handle_types[dear[i]])
      costs_add_waste(costs,
                      (struct waste){.key = {WASTE_ALLOCATION, stack}, .count = count, .bytes = bytes});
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
