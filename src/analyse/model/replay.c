#include "analyse/model/replay.h"

#include "analyse/model/attachments.h"
#include "analyse/model/descriptions.h"
#include "analyse/model/kernel_faults.h"
#include "analyse/model/process.h"
#include "analyse/model/releases.h"
#include "analyse/model/transfers.h"
#include "base/invariant.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

// Host memory may be mapped to a device, or registered with cuFile.
static void free_host_memory(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  if (event->head.flags & EVENT_IN_CALL) return; // the process ended before the range was known
  mappings_host_free(process, action);
  cufile_lose_memory(process, action->stack, event->host_free.address, event->host_free.bytes);
  order_free_host_memory(process, action);
}

// The order of the streams needs the allocation's size, which the release takes away.
static void release(struct process *process, const struct action *action) {
  order_release(process, action);
  releases_apply(process, action);
}

enum event_trait {
  NEEDS_HANDLE_TYPE = 1, // its call must name a type of handle
  NEEDS_NO_CALL = 2,
  IS_MARK = 4,      // the program's own annotation, which is no call of a runtime
  ONLY_NOTES = 8,   // it does not count as a call that succeeded
  CLEARS_UP = 16,   // a program that failed to start may still do this
  ONLY_ORDERS = 32, // it goes with a call that has events of its own, or is not counted at all
};

// What each type of event does to the model. A type with no row is one that this version has no use for.
static const struct event_rule {
  void (*apply)(struct process *, const struct action *);
  unsigned traits;
  void (*then_order)(struct process *, const struct action *); // may be NULL
} event_rules[FIRST_DESCRIPTION_TYPE] = {
    [EVENT_ACQUIRE] = {.apply = resources_acquire, .traits = NEEDS_HANDLE_TYPE, .then_order = order_acquire},
    [EVENT_RETAIN] = {.apply = resources_retain, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_RELEASE] = {.apply = release, .traits = NEEDS_HANDLE_TYPE | CLEARS_UP},
    [EVENT_RESET] = {.apply = resources_reset, .traits = NEEDS_HANDLE_TYPE | CLEARS_UP},
    [EVENT_TRANSFER] = {.apply = transfers_check, .then_order = order_transfer},
    [EVENT_WORK] = {.apply = graphs_launch, .then_order = order_launch},
    [EVENT_FAILURE] = {.apply = failures_record},
    [EVENT_PLAN_ACQUIRE] = {.apply = graphs_plan, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_PLAN_RELEASE] = {.apply = graphs_plan, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_PLAN_COPY] = {.apply = graphs_copy_plan, .then_order = order_copy_graph},
    [EVENT_BORROW] = {.apply = graphs_borrow},
    [EVENT_MAP] = {.apply = mappings_map, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_UNMAP] = {.apply = mappings_unmap, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_REQUIRE] = {.apply = mappings_require, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_ATTACH] = {.apply = attachments_attach, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_DETACH] = {.apply = attachments_detach, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_HOST_FREE] = {.apply = free_host_memory, .traits = NEEDS_NO_CALL},
    [EVENT_SHUTDOWN] = {.apply = mappings_shut_down, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_PRESENCE_QUERY] = {.apply = mappings_compare, .traits = NEEDS_HANDLE_TYPE | ONLY_NOTES},
    [EVENT_CONSTRUCT] = {.apply = mappings_construct},
    [EVENT_CALL_SITE] = {.apply = kernel_faults_note_call_site, .traits = ONLY_NOTES},
    [EVENT_FILE_READ] = {.apply = cufile_check_io},
    [EVENT_FILE_WRITE] = {.apply = cufile_check_io},
    [EVENT_FILE_CLOSE] = {.apply = cufile_file_closed, .traits = NEEDS_NO_CALL},
    [EVENT_STEP] = {.apply = holdings_count_step, .traits = IS_MARK},
    [EVENT_SCOPE_BEGIN] = {.apply = scopes_begin, .traits = IS_MARK},
    [EVENT_SCOPE_END] = {.apply = scopes_end, .traits = IS_MARK},
    [EVENT_KEEP] = {.apply = scopes_keep, .traits = IS_MARK},
    [EVENT_TAKE_BACK] = {.apply = resources_take_back, .traits = NEEDS_HANDLE_TYPE | CLEARS_UP},
    [EVENT_LATE_HANDLE] = {.apply = resources_name_late, .traits = NEEDS_HANDLE_TYPE},
    [EVENT_ENQUEUE] = {.apply = order_enqueue, .traits = ONLY_ORDERS},
    [EVENT_SIGNAL] = {.apply = order_signal, .traits = ONLY_ORDERS},
    [EVENT_STREAM_WAIT] = {.apply = order_stream_wait, .traits = ONLY_ORDERS},
    [EVENT_HOST_WAIT] = {.apply = order_host_wait, .traits = ONLY_ORDERS},
    [EVENT_HOST_FUNCTION] = {.apply = order_host_function, .traits = ONLY_ORDERS},
    [EVENT_CAPTURE] = {.apply = order_capture, .traits = ONLY_ORDERS},
};

struct process *replay_begin(struct history *history) {
  struct process *process = NEW(struct process);
  process->history = history;
  process->outcome = NEW(struct process_history);
  // Until an end record says otherwise, the recording counts as cut off.
  *process->outcome = (struct process_history){.command = "",
                                               .host = "",
                                               .number = ++history->processes_begun,
                                               .ending = ENDING_EVENTS_LOST,
                                               .code = ENODATA};
  if (!history->sources) history->sources = NEW(struct sources);
  process->holdings.process = process;
  order_begin(&process->order);
  process->no_stack = code_stack(&history->code, NULL, 0);
  return process;
}

// As process_stack, through the cache.
static const struct stack *stack_numbered(struct process *process, uint32_t number) {
  if (!number) return process->no_stack;
  struct recent_stack *recent = &process->recent_stacks[number % COUNT_OF(process->recent_stacks)];
  if (recent->number != number)
    *recent = (struct recent_stack){number, rangemap_get(&process->stacks, number)};
  return recent->stack;
}

// The size that the call was given. The checks tell a wrapper by its asking for different sizes.
static uint64_t bytes_asked(const struct event *event) {
  switch (event->head.type) {
  case EVENT_ACQUIRE: return event->acquire.bytes;
  case EVENT_RELEASE: return event->release.bytes;
  case EVENT_FAILURE: return event->failure.bytes;
  case EVENT_TRANSFER: return event->transfer.bytes_written;
  case EVENT_WORK: return event->work.launches;
  case EVENT_PLAN_ACQUIRE: return event->plan.bytes;
  case EVENT_FILE_READ:
  case EVENT_FILE_WRITE: return event->file_io.bytes;
  case EVENT_MAP:
  case EVENT_UNMAP:
  case EVENT_REQUIRE:
  case EVENT_ATTACH: // it has no size, but a wrapper is given different targets
  case EVENT_DETACH:
  case EVENT_PRESENCE_QUERY: return event->mapping.bytes;
  default: return 0;
  }
}

// A global's `declare` directive is recorded as a mapping, though the program made no call for it.
static bool only_declares(const struct event *event) {
  return event->head.type == EVENT_MAP && (event->mapping.mode & MAPPING_PERMANENT);
}

// Notes the first thing that was done from the action's stack.
static void note_use(struct history *history, const struct action *action) {
  const struct event *event = action->event;
  struct stack_use *use = history_use(history, action->stack);
  if (use->call || !event->stack || only_declares(event)) return;
  use->call = action->call;
  use->event = event->head.type;
  use->looked_up = event->head.flags & EVENT_LOOKED_UP;
  use->first_bytes = bytes_asked(event);
}

static bool shows_gpu_use(const struct event *event) {
  if (event->head.type == EVENT_CONSTRUCT) return event->construct.computes;
  return event->head.type != EVENT_SHUTDOWN;
}

static void count_call(struct process *process, const struct action *action, unsigned traits) {
  const struct event *event = action->event;
  note_use(process->history, action);
  if (event->head.flags & EVENT_IN_CALL)
    process->unreturned = (struct fact_key){
        .stack = action->stack, .call = action->call, .type = action->call->type, .kind = FACT_ENDED_IN_CALL};
  if (event->head.result || (traits & ONLY_NOTES) || only_declares(event)) return;

  bool begins_call = !(event->head.flags & EVENT_CONTINUED);
  uint64_t count = event->head.type == EVENT_WORK ? event->work.launches : begins_call;
  action->call->calls += count;
  process->calls.items[event->head.api].count += count;
  if (!(traits & CLEARS_UP) && action->call->known_runtime != RUNTIME_CUFILE)
    process->outcome->startup.last_work = process->outcome->events;
  process->outcome->used_gpu |= shows_gpu_use(event);
}

static void note_time(struct process *process, const struct event *event) {
  if (process->outcome->is_timed && record_bytes(&event->head) >= sizeof(struct timed_event))
    process_note_time(process, ((const struct timed_event *)event)->time);
}

static void count_event(struct process *process, const struct action *action, unsigned traits) {
  const struct event *event = action->event;
  struct process_history *outcome = process->outcome;
  outcome->events++;
  if (event->thread > outcome->tally.threads) outcome->tally.threads = event->thread;
  if (action->call && !(traits & IS_MARK)) count_call(process, action, traits);

  // A free has no recorded call, but the checks still need to know that its stack freed something.
  bool frees = event->head.type == EVENT_HOST_FREE && event->host_free.how != FREED_BY_RETURN;
  if (frees && event->stack && !history_find_use(process->history, action->stack))
    history_use(process->history, action->stack)->event = EVENT_HOST_FREE;
}

// False if the event makes no sense.
static bool replay_event(struct process *process, const struct event *event) {
  if (record_bytes(&event->head) < sizeof *event) return false;
  const struct event_rule *rule = &event_rules[event->head.type];
  struct action action = {event, process_call(process, event->head.api),
                          stack_numbered(process, event->stack)};
  if (!action.stack || (!action.call && !(rule->traits & NEEDS_NO_CALL))) return false;
  if ((rule->traits & NEEDS_HANDLE_TYPE) && (!action.call || !action.call->type)) return false;

  note_time(process, event);
  if (rule->traits & ONLY_ORDERS) {
    rule->apply(process, &action);
    return true;
  }
  count_event(process, &action, rule->traits);
  if (action.call && event->head.result && startup_explains_failure(process, &action)) return true;
  if (process->startup.cause && event->head.type == EVENT_ACQUIRE) startup_notice_success(process, &action);
  if (action.call && action.call->known_runtime == RUNTIME_CUFILE && cufile_apply(process, &action))
    return true;
  rule->apply(process, &action);
  if (rule->then_order) rule->then_order(process, &action);
  return true;
}

// False if the replay must stop at this record.
static bool replay_record(struct process *process, const struct record_head *record) {
  if (record_is_event(record->type) && event_rules[record->type].apply)
    return replay_event(process, (const struct event *)record);
  if (descriptions_can_learn(record->type)) return descriptions_learn(process, record);
  if (record->type == RECORD_NONE || record->type == RECORD_UNWRITTEN) return false;
  if (record->type == RECORD_PADDING || (record->flags & RECORD_SKIPPABLE)) return true;
  return process_needs_later_version(process);
}

bool replay_records(struct process *process, struct record_span records) {
  if (process->loss) return false;
  const struct record_head *record = records.start;
  const struct record_head *end = record + records.bytes / RECORD_WORD;
  while (record < end) {
    size_t words = record->words; // read once, since a spool's writer could change it
    bool is_whole = words && words <= (size_t)(end - record);
    if (!is_whole || !replay_record(process, record)) {
      if (!process->loss) process->loss = EBADMSG;
      return false;
    }
    record += words;
  }
  return true;
}

bool replay_is_unfinished_summary(const struct process *process) {
  return process->outcome->is_summary && process->outcome->ending == ENDING_STILL_RUNNING;
}

bool replay_has_ended(const struct process *process) { return process->ended; }

void replay_each_address(const struct process *process, void (*visit)(const struct address *, void *),
                         void *data) {
  struct rangemap seen = {0};
  RANGEMAP_EACH (entry, &process->stacks) {
    const struct stack *stack = entry.value;
    for (size_t i = 0; i < stack->depth; i++) {
      struct address *address = stack->addresses[i];
      bool was_seen = rangemap_put(&seen, (uintptr_t)address, address);
      if (!was_seen) visit(address, data);
    }
  }
  rangemap_free(&seen, NULL);
  LIST_EACH (fact, process->outcome->facts.all)
    LIST_EACH (variable, (*fact)->variables)
      if (variable->symbol) visit(variable->symbol, data);
  LIST_EACH (movement, process->outcome->movements.all)
    if (movement->variable.symbol) visit(movement->variable.symbol, data);
}

// Offload runtimes report an error by exiting or aborting inside the call.
static bool runtime_gave_up(const struct process_history *outcome) {
  if (outcome->ending == ENDING_EXIT_IN_CALL) return outcome->code != 0;
  return outcome->ending == ENDING_SIGNAL && outcome->code == SIGABRT;
}

const struct process_history *replay_judge(struct process *process) {
  ASSERT(!process->holdings.is_judged); // judging uses up the model
  struct process_history *outcome = process->outcome;
  if (process->loss) {
    outcome->ending = ENDING_EVENTS_LOST;
    outcome->code = process->loss;
  }
  if (runtime_gave_up(outcome) && process->unreturned.call)
    facts_add(&outcome->facts, process->unreturned, 0);
  holdings_judge(process);
  scopes_judge(process);
  order_finish(process);
  startup_finish(process);
  resources_finish(process);
  mappings_finish(process);
  if (process->shares_memory) facts_withdraw(&outcome->facts, &handle_types[TYPE_OMP_MAPPING]);

  for (const struct tally_field *field = tally_fields; field->name; field++)
    *tally_count(&process->history->tally, field) += *tally_count(&outcome->tally, field);
  costs_merge(&process->history->costs, &process->costs);
  *LIST_ADD(process->history->processes) = outcome;
  return outcome;
}

void replay_free(struct process *process) {
  history_keep_breakdown(process->history, process->outcome);
  costs_free(&process->costs);
  graphs_free(&process->graphs);
  order_free(&process->order);
  holdings_free(&process->holdings);
  scopes_free(&process->scopes);
  rangemap_free(&process->script_frames, NULL);
  cufile_free(&process->cufile);
  failures_free(&process->failures);
  rangemap_free(&process->modules, free);
  rangemap_free(&process->stacks, NULL);
  rangemap_free(&process->call_sites, free);
  rangemap_free(&process->names, NULL);
  free(process->calls.items);
  free(process);
}
