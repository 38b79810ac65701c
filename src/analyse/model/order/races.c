#include "analyse/model/order/races.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// ---- Whose bytes they were

void races_note_allocation(struct races *races, struct past_allocation allocation) {
  if (races->allocations.count < ALLOCATIONS_REMEMBERED) (void)LIST_ADD(races->allocations);
  races->allocations.items[races->allocation_count++ % ALLOCATIONS_REMEMBERED] = allocation;
}

// The latest has the age 0.
static const struct past_allocation *allocation_aged(const struct races *races, size_t age) {
  return &races->allocations.items[(races->allocation_count - 1 - age) % ALLOCATIONS_REMEMBERED];
}

static bool was_holding(const struct past_allocation *allocation, uint64_t address, uint64_t time) {
  return allocation->time <= time && address - allocation->start < allocation->bytes;
}

// What happened to the bytes of a race between its two calls.
enum handover { HANDOVER_NONE, HANDOVER_BY_POOL, HANDOVER_BY_DRIVER, HANDOVER_FORGOTTEN };

static enum handover handover_in(const struct races *races, const struct race *race) {
  enum handover handover = HANDOVER_NONE;
  for (size_t age = 0; age < races->allocations.count; age++) {
    const struct past_allocation *allocation = allocation_aged(races, age);
    if (allocation->time <= race->earlier.time) return handover;
    if (!was_holding(allocation, race->bytes.start, race->later.time)) continue;
    if (!allocation->is_pooled) return HANDOVER_BY_DRIVER;
    handover = HANDOVER_BY_POOL;
  }
  return races->allocation_count > ALLOCATIONS_REMEMBERED ? HANDOVER_FORGOTTEN : handover;
}

// The innermost allocation that held the address at that time. Its stack is NULL if none is known.
static struct past_allocation allocation_at(const struct process *process, uint64_t address, uint64_t time) {
  const struct races *races = &process->order.races;
  for (size_t age = 0; age < races->allocations.count; age++)
    if (was_holding(allocation_aged(races, age), address, time)) return *allocation_aged(races, age);
  const struct resource *live = resources_block_near(&process->resources, address, false);
  if (!resource_holds(live, address)) return (struct past_allocation){0};
  return (struct past_allocation){.start = live->handle, .bytes = live->bytes, .stack = live->stack};
}

// ---- Facts

static void remark_if_known(struct fact *fact, enum role role, const struct stack *stack, uint64_t bytes) {
  if (stack && stack->depth) fact_remark(fact, role, stack, bytes);
}

// `here` is the access at which the fact is located. NULL if the two operations have been counted already.
static struct fact *add_fact(struct process *process, enum race_variant variant,
                             const struct racing_access *here, const struct racing_access *other,
                             struct byte_run bytes) {
  size_t hash = (here->time * 31 + other->time) * RACE_VARIANT_LIMIT + variant;
  struct counted_pair *pair = &process->order.races.pairs[hash % PAIRS_REMEMBERED];
  if (pair->variant == variant && pair->here == here->time && pair->other == other->time) return NULL;

  struct fact_key key = {
      .stack = here->label.stack, .call = here->label.call, .kind = FACT_STREAM_RACE, .variant = variant};
  uint64_t length = bytes.end - bytes.start;
  struct fact *fact = facts_add(&process->outcome->facts, key, length);
  *pair = (struct counted_pair){here->time, other->time, variant};
  remark_if_known(fact, ROLE_CONFLICTS, other->label.stack, length);
  if (fact->count > 1) return fact;

  // Of a block that was handed out again, it is the earlier one that needed protecting.
  uint64_t time = variant == RACE_WITH_REUSE ? other->time : here->time;
  struct past_allocation allocation = allocation_at(process, bytes.start, time);
  fact->details.race = (struct race_details){.offset = bytes.start - allocation.start,
                                             .bytes = length,
                                             .here = here->label.side,
                                             .other = other->label.side};
  fact->race_positions[0] = here->label.position;
  fact->race_positions[1] = other->label.position;
  if (allocation.stack) fact_remark(fact, ROLE_ACQUIRED, allocation.stack, allocation.bytes);
  remark_if_known(fact, ROLE_STREAM_CREATED, here->label.stream_created_at, 0);
  remark_if_known(fact, ROLE_OTHER_STREAM_CREATED, other->label.stream_created_at, 0);
  return fact;
}

// The stack of an earlier race whose missing wait would order this one too, or NULL. That wait is for all
// that the other stream had been given by then.
static const struct stack *earlier_cause(const struct races *races, const struct race *race,
                                         const struct onset *later_onset) {
  for (size_t i = 0; i < CAUSES_REMEMBERED; i++) {
    const struct race_cause *cause = &races->causes[i];
    if (cause->stack && cause->earlier_stream == race->earlier.label.stream &&
        race->earlier.time < cause->later_time &&
        onset_follows(later_onset, cause->later_track, cause->later_time))
      return cause->stack;
  }
  return NULL;
}

static bool computes(struct racing_side side) {
  return side.racer == RACER_KERNEL || side.racer == RACER_LIBRARY_CALL || side.racer == RACER_GRAPH ||
         side.racer == RACER_CONSTRUCT;
}

static bool only_writes(struct racing_side side) {
  return side.mode == ACCESS_WRITES && side.racer != RACER_FREE && side.racer != RACER_ALLOCATION;
}

// `plain` is the variant of a race that has nothing special about it.
static enum race_variant variant_of(const struct race *race, enum handover handover,
                                    enum race_variant plain) {
  if (handover == HANDOVER_BY_POOL) return RACE_WITH_REUSE;
  struct racing_side earlier = race->earlier.label.side;
  struct racing_side later = race->later.label.side;
  if (only_writes(earlier) && only_writes(later) && (computes(earlier) || computes(later)))
    return RACE_OF_UNKNOWN_VALUES;
  return plain;
}

void races_report(void *context, const struct race *race, const struct onset *later_onset) {
  struct process *process = context;
  struct races *races = &process->order.races;
  // The kernel checker reports a launch that comes after the free, as a use after free.
  if (race->earlier.label.side.racer == RACER_FREE && race->later.label.side.racer == RACER_KERNEL) return;
  enum handover handover = handover_in(races, race);
  if (handover == HANDOVER_FORGOTTEN) races->has_given_up = true;
  // The driver gives out an address again only where the old allocation's work is sure to be done.
  if (handover == HANDOVER_FORGOTTEN || handover == HANDOVER_BY_DRIVER) return;

  struct fact *fact;
  if (race->later.label.side.racer == RACER_HOST_CALL) {
    fact = add_fact(process, RACE_WITH_HOST, &race->earlier, &race->later, race->bytes);
  } else {
    enum race_variant variant = variant_of(race, handover, RACE_BETWEEN_STREAMS);
    fact = add_fact(process, variant, &race->later, &race->earlier, race->bytes);
  }

  if (!fact) return;
  const struct stack *cause = earlier_cause(races, race, later_onset);
  if (fact->count == 1) fact->parent = cause;
  if (cause) return;
  races->causes[races->cause_count++ % CAUSES_REMEMBERED] =
      (struct race_cause){race->earlier.label.stream, race->later.track, race->later.time, fact->key.stack};
}

void races_report_in_graph(struct process *process, const struct race *race, const struct stack *launch) {
  enum race_variant variant = variant_of(race, handover_in(&process->order.races, race), RACE_IN_GRAPH);
  struct fact *fact = add_fact(process, variant, &race->later, &race->earlier, race->bytes);
  if (fact) remark_if_known(fact, ROLE_GRAPH_LAUNCHED, launch, 0);
}

void races_report_host(struct process *process, const struct operation *operation,
                       const struct access *access) {
  // The host's read conflicts with a download, and its write with an upload.
  bool host_writes = access->mode & ACCESS_WRITES;
  struct racing_access copy = {.label = operation->label, .time = operation->onset.point.time};
  copy.label.side.mode = host_writes ? ACCESS_READS : ACCESS_WRITES;
  struct racing_access host = {
      .label = {.position = holdings_position(process), .side = {.racer = RACER_HOST, .mode = access->mode}}};
  enum race_variant variant = access->mode & ACCESS_IS_SUSPECTED ? RACE_WITH_HOST_OR_KERNEL : RACE_WITH_HOST;
  struct byte_run bytes = {access->region.start, access->region.start + access->region.row_bytes};
  add_fact(process, variant, &copy, &host, bytes);
}

void races_free(struct races *races) { free(races->allocations.items); }
