#include "inject/kernels/host/footprints.h"

#include "inject/kernels/host/sampled_ranges.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/suballocations.h"

#include <stdlib.h>
#include <string.h>

// A slice of a large block may lie between that block's samples, so this much after a pointer is watched too.
enum { SLICE_BYTES = 1024 };

struct trace {
  size_t number; // of its footprint
  bool is_in_use;
  uint64_t stream;
  const struct kernel *kernel;
  uint64_t first_state;    // of the module that was switched for it
  uint64_t launches_begun; // in the context, with this one
  uint64_t operation;      // 0 if its footprint is not to be recorded
  uint64_t event;          // it happens when the launch has ended; it is kept for the next trace
  struct footprint_head head;
  struct range blocks[MOST_WATCHES]; // that the watches lie in
};

// A module whose states may be switched.
struct switched_module {
  struct module_states module;
  const struct image *image;
  size_t trace_count;      // of its traces that are in use
  uint64_t last_undone_in; // the identity of the last stream that switched it back since, or 0
};

struct footprints {
  bool is_usable;
  struct trace traces[MOST_FOOTPRINTS];
  size_t next_trace;
  struct rangemap queued; // the traces whose launches may not have ended, by `launches_begun`
  LIST(struct switched_module) switched;
};

// By the number of a call site and the identity of a stream.
static struct table launch_counts;

static struct footprints *footprints_of(struct context *context) {
  if (context->footprints) return context->footprints;
  struct footprints *footprints = NEW(struct footprints);
  context->footprints = footprints;
  footprints->is_usable = pages_use_second_table(&context->shadow.pages);
  if (!footprints->is_usable) report_unchecked(GAP_ORDER_IN_DOUBT, "kernels could not be traced", "");
  return footprints;
}

void footprints_free(struct context *context) {
  struct footprints *footprints = context->footprints;
  if (!footprints) return;
  rangemap_free(&footprints->queued, NULL);
  free(footprints->switched.items);
  free(footprints);
}

static struct switched_module *find_switched(const struct footprints *footprints, uint64_t first_state) {
  LIST_EACH (each, footprints->switched)
    if (each->module.states.addresses[0] == first_state) return each;
  return NULL;
}

static void remove_switched(struct footprints *footprints, size_t index) {
  footprints->switched.count--;
  footprints->switched.items[index] = footprints->switched.items[footprints->switched.count];
}

void footprints_forget_module(uint64_t module) {
  LIST_EACH (context, contexts) {
    struct footprints *footprints = (*context)->footprints;
    for (size_t left = footprints ? footprints->switched.count : 0; left > 0; left--)
      if (footprints->switched.items[left - 1].module.handle == module) remove_switched(footprints, left - 1);
  }
}

static void finish(struct context *context, struct trace *trace) {
  struct footprints *footprints = context->footprints;
  for (size_t i = 0; trace->operation && i < trace->head.watch_count; i++)
    sampled_ranges_record(trace->operation, &trace->head.watches[i], trace->blocks[i],
                          tracing_samples(&context->shadow, trace->number, i));
  struct switched_module *switched = find_switched(footprints, trace->first_state);
  if (switched && switched->trace_count) switched->trace_count--;
  rangemap_remove(&footprints->queued, trace->launches_begun);
  trace->is_in_use = false;
}

// After a trap every question fails, and no kernel runs any more.
static bool has_ended(const struct trace *trace) {
  return DRIVER(cuEventQuery, trace->event) != CUDA_ERROR_NOT_READY;
}

// This is for every launch, so it asks at most once in vain.
static void collect_oldest(struct context *context) {
  RANGEMAP_EACH (entry, &context->footprints->queued) {
    if (!has_ended(entry.value)) return;
    finish(context, entry.value);
  }
}

void footprints_collect(struct context *context) {
  if (!context->footprints) return;
  RANGEMAP_EACH (entry, &context->footprints->queued)
    if (has_ended(entry.value)) finish(context, entry.value);
}

void footprints_collect_all(struct context *context) {
  if (!context->footprints) return;
  context->footprints->is_usable = false; // launches that still run keep their footprints
  RANGEMAP_EACH (entry, &context->footprints->queued) finish(context, entry.value);
}

// A missing wait is missing in every step of a program, so traces grow ever rarer: they are of the launches
// 1, 2, 4, 16, 64 and so on from one call site into one stream.
static bool is_due(struct queued_launch launch) {
  uint64_t key[] = {launch.call_site->number, stream_identity(launch.stream)};
  void **slot = table_slot(&launch_counts, key, sizeof key);
  uint64_t count = WORD(*slot) + 1;
  *slot = (void *)count;
  bool is_power_of_four = __builtin_popcountll(count) == 1 && __builtin_ctzll(count) % 2 == 0;
  return is_power_of_four || count == 2;
}

struct watch_finder {
  const struct context *context;
  struct footprint_head head;
  struct range blocks[MOST_WATCHES];
};

static void add_watch(struct watch_finder *finder, struct range range, struct range block) {
  struct footprint_head *head = &finder->head;
  struct watch watch = watch_of(range);
  for (size_t i = 0; i < head->watch_count; i++)
    if (head->watches[i].first_line == watch.first_line && head->watches[i].last_line == watch.last_line)
      return;
  if (head->watch_count == MOST_WATCHES) return;
  finder->blocks[head->watch_count] = block;
  head->watches[head->watch_count++] = watch;
}

static void watch_block_at(uint64_t pointer, bool may_be_whole, void *data) {
  (void)may_be_whole;
  struct watch_finder *finder = data;
  const struct allocation *allocation = allocations_live_at(pointer);
  if (!allocation || allocation->context != finder->context) return;
  struct range block = allocation_range(allocation);
  const struct suballocation *suballocation =
      allocation->has_suballocations ? suballocations_at(pointer) : NULL;
  if (suballocation && suballocation->released_at) return;
  if (suballocation) block = suballocation_range(suballocation);
  if (pointer >= block.end) return;
  add_watch(finder, block, block);
  if (pointer != block.start)
    add_watch(finder, (struct range){pointer, least_of(pointer + SLICE_BYTES, block.end)}, block);
}

// Traces are taken in turn, so that a footprint rests as long as it can. NULL if all are in use.
static struct trace *take_trace(struct context *context) {
  struct footprints *footprints = context->footprints;
  if (footprints->queued.count == MOST_FOOTPRINTS) footprints_collect(context);
  for (size_t tries = 0; tries < MOST_FOOTPRINTS; tries++) {
    size_t number = footprints->next_trace++ % MOST_FOOTPRINTS;
    struct trace *trace = &footprints->traces[number];
    if (trace->is_in_use) continue;
    uint64_t event = trace->event;
    if (!event && DRIVER(cuEventCreate, WORD(&event), ABI_EVENT_WITHOUT_TIMING)) return NULL;
    *trace = (struct trace){.number = number, .is_in_use = true, .event = event};
    return trace;
  }
  return NULL;
}

// The launch's grid number is foreseen, which another thread's launch would upset.
static bool is_only_launch_under_way(const struct context *context) {
  return context->epoch.launches_begun == context->epoch.launches_returned + 1;
}

static void report_once(bool *was_reported, const char *why) {
  if (!*was_reported) report_unchecked(GAP_ORDER_IN_DOUBT, why, "");
  *was_reported = true;
}

// A kernel without checks has been reported as such.
static bool can_be_traced(struct queued_launch launch) {
  static bool has_reported_graphs, has_reported_flags;
  if (!launch.call_site) {
    report_once(&has_reported_graphs, "the accesses of kernels in graphs are not traced");
    return false;
  }
  const struct kernel *kernel = launch.call_site->kernel;
  if (!kernel->is_checked) return false;
  if (!kernel->flag_uses) return true;
  report_once(&has_reported_flags, "kernels that may use flags or locks are not traced");
  return false;
}

// NULL if the launch is not to be traced.
static struct trace *plan_trace(struct context *context, struct queued_launch launch) {
  if (!can_be_traced(launch) || !is_only_launch_under_way(context) || !is_due(launch)) return NULL;
  struct watch_finder finder = {.context = context};
  launch_words_visit(launch.arguments, watch_block_at, &finder);
  if (!finder.head.watch_count || !footprints_of(context)->is_usable) return NULL;
  struct trace *trace = take_trace(context);
  if (!trace) return NULL;
  trace->stream = launch.stream;
  trace->kernel = launch.call_site->kernel;
  trace->launches_begun = context->epoch.launches_begun;
  trace->head = finder.head;
  memcpy(trace->blocks, finder.blocks, sizeof trace->blocks);
  return trace;
}

static void note_switch(struct footprints *footprints, struct trace *trace, struct module_states module) {
  trace->first_state = module.states.addresses[0];
  struct switched_module *switched = find_switched(footprints, trace->first_state);
  if (!switched) {
    switched = LIST_ADD(footprints->switched);
    *switched = (struct switched_module){.module = module, .image = trace->kernel->image};
  }
  switched->trace_count++;
  switched->last_undone_in = 0;
}

// No kernel of ours may follow the program's, so a switch is undone before a later launch: any, once the
// module's traces have ended, and until then one that would be slowed for nothing.
static void undo_switches(struct context *context, struct queued_launch launch, bool is_traced) {
  struct footprints *footprints = context->footprints;
  uint64_t identity = stream_identity(launch.stream);
  for (size_t left = footprints->switched.count; left > 0; left--) {
    struct switched_module *switched = &footprints->switched.items[left - 1];
    bool may_run_it = !launch.call_site || launch.call_site->kernel->image == switched->image;
    bool is_slowed = may_run_it && !is_traced && switched->last_undone_in != identity;
    if (switched->trace_count && !is_slowed) continue;
    tracing_switch_back(&context->shadow, launch.stream, switched->module.states);
    switched->last_undone_in = identity;
    if (!switched->trace_count) remove_switched(footprints, left - 1);
  }
}

struct trace *footprints_before_launch(struct context *context, struct queued_launch launch) {
  if (!recorder->has_several_streams()) return NULL;
  if (context->footprints) collect_oldest(context);
  struct trace *trace = plan_trace(context, launch);
  struct footprints *footprints = context->footprints;
  if (!trace) {
    if (footprints) undo_switches(context, launch, false);
    return NULL;
  }
  struct module_states module = kernels_states(launch.arguments.function, context);
  note_switch(footprints, trace, module);
  undo_switches(context, launch, true);
  if (!tracing_begin(&context->shadow, launch.stream, module.states, trace->number, trace->head))
    return trace;
  finish(context, trace);
  return NULL;
}

// Without its event, nothing tells when a footprint is free again. So its trace then stays in use.
bool footprints_after_launch(struct context *context, const struct checked_call *call, struct trace *trace,
                             bool has_succeeded) {
  if (DRIVER_WAITING(cuEventRecord, trace->event, trace->stream)) return false;
  rangemap_put(&context->footprints->queued, trace->launches_begun, trace);
  if (!has_succeeded || context->epoch.launches_begun != trace->launches_begun) return false;
  trace->operation = recorder->number_launch(call, trace->kernel->name);
  return true;
}
