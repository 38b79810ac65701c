#include "analyse/model/replay.h"

#include "analyse/model/attachments.h"
#include "analyse/model/descriptions.h"
#include "analyse/model/kernel_faults.h"
#include "analyse/model/process.h"
#include "analyse/model/transfers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

static void ignore(struct process *process, const struct step *step) { (void)process, (void)step; }

static void lose_host_memory(struct process *process, const struct step *step) {
  mappings_host_free(process, step);
  if (!(step->event->head.flags & EVENT_IN_CALL))
    cufile_lose_memory(process, step->stack, step->event->handle, step->event->bytes);
}

// What an event does to the model, and whether its call must name a type of handle.
static const struct {
  void (*apply)(struct process *, const struct step *);
  bool typed;
} event_handlers[EVENT_TYPE_LIMIT] = {
    [EVENT_ACQUIRE] = {resources_acquire, true},
    [EVENT_RETAIN] = {resources_retain, true},
    [EVENT_RELEASE] = {resources_release, true},
    [EVENT_RESET] = {resources_reset, true},
    [EVENT_TRANSFER] = {transfers_check, false},
    [EVENT_WORK] = {graphs_launch, false},
    [EVENT_FAILURE] = {failures_record, false},
    [EVENT_PLAN_ACQUIRE] = {graphs_plan, true},
    [EVENT_PLAN_RELEASE] = {graphs_plan, true},
    [EVENT_PLAN_COPY] = {graphs_copy_plan, false},
    [EVENT_BORROW] = {graphs_borrow, false},
    [EVENT_MAP] = {mappings_map, true},
    [EVENT_UNMAP] = {mappings_unmap, true},
    [EVENT_REQUIRE] = {mappings_require, true},
    [EVENT_ATTACH] = {attachments_attach, true},
    [EVENT_DETACH] = {attachments_detach, true},
    [EVENT_HOST_FREE] = {lose_host_memory, false},
    [EVENT_SHUTDOWN] = {mappings_shut_down, true},
    [EVENT_PRESENCE_QUERY] = {mappings_compare, true},
    [EVENT_CONSTRUCT] = {mappings_construct, false},
    [EVENT_CALL_SITE] = {kernel_faults_note_place, false},
    [EVENT_FILE_READ] = {ignore, false}, // cufile_apply takes these
    [EVENT_FILE_WRITE] = {ignore, false},
    [EVENT_FILE_CLOSE] = {cufile_file_closed, false},
    [EVENT_STEP] = {holdings_count_step, false},
    [EVENT_SCOPE_BEGIN] = {scopes_begin, false},
    [EVENT_SCOPE_END] = {scopes_end, false},
    [EVENT_KEEP] = {scopes_keep, false},
    [EVENT_TAKE_BACK] = {resources_take_back, true},
    [EVENT_LATE_HANDLE] = {resources_name_late, true},
};

struct process *replay_begin(struct history *history) {
  struct process *process = NEW(struct process);
  process->history = history;
  process->outcome = NEW(struct process_history);
  *process->outcome = (struct process_history){.command = "",
                                               .host = "",
                                               .number = ++history->processes_begun,
                                               .ending = ENDING_EVENTS_LOST,
                                               .code = ENODATA};
  if (!history->sources) history->sources = NEW(struct sources);
  process->holdings.process = process;
  process->no_stack = code_stack(&history->code, NULL, 0);
  return process;
}

static const struct stack *stack_numbered(struct process *process, uint32_t id) {
  if (!id) return process->no_stack;
  size_t slot = id % COUNT_OF(process->recent_stacks);
  if (process->recent_stacks[slot].id != id) {
    process->recent_stacks[slot].id = id;
    process->recent_stacks[slot].stack = rangemap_get(&process->stacks, id);
  }
  return process->recent_stacks[slot].stack;
}

static void count_call(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  bool only_declares = event->head.type == EVENT_MAP && (event->detail & MAPPING_PERMANENT);
  struct stack_use *use = history_use(process->history, step->stack);
  if (!use->call && event->stack && !only_declares)
    *use = (struct stack_use){step->call, event->head.type, event->head.flags & EVENT_LOOKED_UP,
                              use->released, event->bytes};
  if (event->head.flags & EVENT_IN_CALL)
    process->unreturned =
        (struct fact_key){step->stack, step->call, step->call->type, .kind = FACT_ENDED_IN_CALL};
  if (event->head.result || event->head.type == EVENT_CALL_SITE || event->head.type == EVENT_PRESENCE_QUERY ||
      only_declares)
    return;
  uint64_t count = event->head.type == EVENT_WORK ? event->bytes : !(event->head.flags & EVENT_CONTINUED);
  step->call->calls += count;
  process->calls.items[event->head.api].count += count;
  if (event->head.type != EVENT_RELEASE && event->head.type != EVENT_RESET &&
      event->head.type != EVENT_TAKE_BACK && !step->call->is_cufile)
    process->outcome->startup.last_work = process->outcome->events;
  process->outcome->used_gpu |=
      event->head.type != EVENT_SHUTDOWN && (event->head.type != EVENT_CONSTRUCT || event->detail);
}

static bool replay_event(struct process *process, const struct event *event) {
  if (event->head.words < sizeof *event / RECORD_WORD) return false;
  struct step step = {
      event, event->head.api < process->calls.count ? process->calls.items[event->head.api].kind : NULL,
      stack_numbered(process, event->stack)};
  if (!step.stack ||
      (!step.call && event->head.type != EVENT_HOST_FREE && event->head.type != EVENT_FILE_CLOSE))
    return false;
  if (event_handlers[event->head.type].typed && !(step.call && step.call->type)) return false;
  process->outcome->events++;
  if (event->thread > process->outcome->tally.threads) process->outcome->tally.threads = event->thread;
  if (process->outcome->is_timed && event->head.words >= sizeof(struct timed_event) / RECORD_WORD)
    process_note_time(process, ((const struct timed_event *)event)->time);
  bool is_mark = event->head.type >= EVENT_STEP && event->head.type <= EVENT_KEEP;
  if (step.call && !is_mark) count_call(process, &step);
  if (event->head.type == EVENT_HOST_FREE && event->stack && event->detail != FREED_BY_RETURN &&
      !history_find_use(process->history, step.stack))
    history_use(process->history, step.stack)->event = EVENT_HOST_FREE;
  if (step.call && event->head.result && startup_absorbs(process, &step)) return true;
  if (process->startup.cause && event->head.type == EVENT_ACQUIRE) startup_notice_success(process, &step);
  if (step.call && step.call->is_cufile && cufile_apply(process, &step)) return true;
  event_handlers[event->head.type].apply(process, &step);
  return true;
}

bool replay_records(struct process *process, struct record_span records) {
  const struct record_head *record = records.start, *end = record + records.bytes / RECORD_WORD;
  while (record < end && !process->damaged) {
    size_t words = record->words;
    bool is_event = record->type != RECORD_NONE && record->type < EVENT_TYPE_LIMIT;
    process->damaged = !words || words > (size_t)(end - record) ||
                       !(is_event ? replay_event(process, (const struct event *)record)
                                  : descriptions_learn(process, record));
    if (!process->damaged) record += words;
  }
  return !process->damaged;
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
    for (size_t i = 0; i < stack->depth; i++)
      if (!rangemap_put(&seen, (uintptr_t)stack->addresses[i], stack->addresses[i]))
        visit(stack->addresses[i], data);
  }
  rangemap_free(&seen, NULL);
  LIST_EACH (fact, process->outcome->facts.all)
    LIST_EACH (variable, (*fact)->variables)
      if (variable->symbol) visit(variable->symbol, data);
}

const struct process_history *replay_judge(struct process *process) {
  struct process_history *outcome = process->outcome;
  if (process->damaged) {
    outcome->ending = ENDING_EVENTS_LOST;
    outcome->code = EBADMSG;
  }
  bool gave_up = (outcome->ending == ENDING_EXIT_IN_CALL && outcome->code) ||
                 (outcome->ending == ENDING_SIGNAL && outcome->code == SIGABRT);
  if (gave_up && process->unreturned.call) facts_add(&outcome->facts, process->unreturned, 0);
  holdings_judge(process);
  scopes_judge(process);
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
  history_keep_story(process->history, process->outcome);
  costs_free(&process->costs);
  graphs_free(&process->graphs);
  holdings_free(&process->holdings);
  scopes_free(&process->scopes);
  rangemap_free(&process->script_frames, NULL);
  cufile_free(&process->cufile);
  failures_free(&process->failures);
  rangemap_free(&process->modules, free);
  rangemap_free(&process->stacks, NULL);
  rangemap_free(&process->places, free);
  rangemap_free(&process->names, NULL);
  free(process->calls.items);
  free(process);
}
