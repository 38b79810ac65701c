#include "analyse/model/order/captures.h"

#include "analyse/model/process.h"
#include "base/invariant.h"

#include <stdlib.h>

enum { MOST_WAITING_RACES = 256 };

// ---- Which graph has which capture

static void release(struct captures *captures, struct capture *capture) {
  if (!capture || --capture->references) return;
  rangemap_remove(&captures->all, (uintptr_t)capture);
  schedule_free(&capture->schedule);
  free(capture->accesses.items);
  free(capture->host_operands.items);
  free(capture->races.items);
  free(capture);
}

static void give_to_graph(struct captures *captures, uint64_t graph, struct capture *capture) {
  capture->references++;
  release(captures, rangemap_put(&captures->by_graph, graph, capture));
}

struct capture *captures_begin(struct process *process, uint64_t graph) {
  struct captures *captures = &process->order.captures;
  struct capture *capture = rangemap_get(&captures->by_graph, graph);
  if (!capture || !capture->open_streams) {
    capture = NEW(struct capture);
    capture->schedule.by_number = &process->order.operations;

    rangemap_put(&captures->all, (uintptr_t)capture, capture);
    give_to_graph(captures, graph, capture);
  }
  capture->references++;
  capture->open_streams++;
  return capture;
}

void captures_end(struct captures *captures, struct capture *capture) {
  ASSERT(capture->open_streams);
  capture->open_streams--;
  release(captures, capture);
}

void captures_copy(struct captures *captures, uint64_t graph, uint64_t source) {
  struct capture *capture = rangemap_get(&captures->by_graph, source);
  if (capture && !capture->is_outdated)
    give_to_graph(captures, graph, capture);
  else
    release(captures, rangemap_remove(&captures->by_graph, graph));
}

static void forget_one(struct captures *captures, uint64_t graph) {
  struct capture *capture = rangemap_get(&captures->by_graph, graph);
  if (capture && capture->open_streams)
    capture->is_outdated = true; // further streams may still join it
  else
    release(captures, rangemap_remove(&captures->by_graph, graph));
}

void captures_forget(struct captures *captures, uint64_t graph) {
  if (graph) {
    forget_one(captures, graph);
    return;
  }
  RANGEMAP_EACH (entry, &captures->by_graph) forget_one(captures, entry.key);
}

// ---- What is captured

struct capturing {
  struct process *process;
  struct capture *capture;
};

// A graph that is never launched does no harm, so its races wait for a launch.
static void note_race(void *context, const struct race *race, const struct onset *later_onset) {
  (void)later_onset;
  const struct capturing *capturing = context;
  struct capture *capture = capturing->capture;
  if (capture->launched)
    races_report_in_graph(capturing->process, race, capture->launched);
  else if (capture->races.count < MOST_WAITING_RACES)
    *LIST_ADD(capture->races) = *race;
}

void captures_add_access(struct process *process, struct operation *operation, const struct access *access) {
  struct capture *capture = operation->capture;
  struct schedule *schedule = &capture->schedule;
  if (capture->is_outdated || schedule->uses.count > MOST_USES) return;
  uses_add(&schedule->uses, operation, access, note_race, &(struct capturing){process, capture});
  // A kernel may access other bytes at each launch, and the graph's own memory is the driver's to order.
  enum racer racer = operation->label.side.racer;
  bool repeats = racer == RACER_COPY || racer == RACER_LIBRARY_CALL;
  if (repeats && capture->accesses.count < MOST_USES) *LIST_ADD(capture->accesses) = *access;
}

static void add_host_operand(struct process *process, const struct operation *operation, uint64_t start,
                             uint64_t bytes, bool is_written) {
  const struct resource *device =
      rangemap_at_or_below(&process->resources.live[TYPE_DEVICE_BLOCK], start).value;
  struct capture *capture = operation->capture;
  if (!bytes || resource_holds(device, start) || capture->host_operands.count >= MOST_OPERATIONS) return;
  *LIST_ADD(capture->host_operands) = (struct host_operand){
      .copy = operation->label, .bytes = {start, start + bytes}, .is_written = is_written};
}

void captures_add_copy(struct process *process, const struct operation *operation,
                       const struct transfer_event *transfer) {
  add_host_operand(process, operation, transfer->source, transfer->bytes_read, false);
  add_host_operand(process, operation, transfer->destination, transfer->bytes_written, true);
}

void captures_lose_host_memory(struct captures *captures, struct byte_run bytes, enum freed_memory memory,
                               const struct stack *stack) {
  RANGEMAP_EACH (entry, &captures->all) {
    struct capture *capture = entry.value;
    LIST_EACH (operand, capture->host_operands) {
      if (operand->freed_at || operand->bytes.start < bytes.start || operand->bytes.start >= bytes.end)
        continue;
      operand->memory = memory;
      operand->freed_at = stack;
    }
  }
}

// ---- Launches

// A program may free pinned memory and get the same addresses back, as PyTorch's cache of it does.
static bool is_pinned_again(const struct process *process, const struct host_operand *operand) {
  uint64_t start = operand->bytes.start;
  return operand->memory == FREED_PINNED_MEMORY &&
         resource_holds(rangemap_at_or_below(&process->resources.live[TYPE_PINNED_BLOCK], start).value,
                        start);
}

static void report_freed(struct process *process, const struct host_operand *operand,
                         const struct stack *launch) {
  struct fact_key key = {.stack = operand->copy.stack,
                         .call = operand->copy.call,
                         .kind = FACT_GRAPH_USES_FREED,
                         .variant = operand->memory};
  uint64_t bytes = operand->bytes.end - operand->bytes.start;
  struct fact *fact = facts_add(&process->outcome->facts, key, bytes);
  if (fact->count == 1)
    fact->details.range = (struct range_details){.bytes = bytes, .is_write = operand->is_written};
  fact_remark(fact, ROLE_FREED, operand->freed_at, bytes);
  fact_remark(fact, ROLE_GRAPH_LAUNCHED, launch, 0);
}

const struct capture *captures_launch(struct process *process, const struct action *launch) {
  struct capture *capture = rangemap_get(&process->order.captures.by_graph, launch->event->work.graph);
  if (!capture || capture->is_outdated) return NULL;
  if (!capture->launched) {
    capture->launched = launch->stack;
    LIST_EACH (race, capture->races) races_report_in_graph(process, race, launch->stack);
  }
  LIST_EACH (operand, capture->host_operands)
    if (operand->freed_at && !is_pinned_again(process, operand))
      report_freed(process, operand, launch->stack);
  return capture;
}

void captures_free(struct captures *captures) {
  RANGEMAP_EACH (entry, &captures->by_graph) release(captures, entry.value);
  ASSERT(!captures->all.count);
  rangemap_free(&captures->by_graph, NULL);
  rangemap_free(&captures->all, NULL);
}
