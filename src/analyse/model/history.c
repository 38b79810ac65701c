#include "analyse/model/history.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BREAKDOWNS = 8 };

#define FIELD(name)                                                                                          \
  { #name, offsetof(struct tally, name) }
const struct tally_field tally_fields[] = {FIELD(allocations),
                                           FIELD(streams),
                                           FIELD(events),
                                           FIELD(other_handles),
                                           FIELD(mappings),
                                           FIELD(mappings_made),
                                           FIELD(transfers),
                                           FIELD(launches),
                                           FIELD(checked_launches),
                                           FIELD(machine_code_launches),
                                           FIELD(traced_launches),
                                           FIELD(presence_queries),
                                           FIELD(presence_agreements),
                                           FIELD(pool_blocks),
                                           FIELD(steps),
                                           FIELD(scopes),
                                           FIELD(threads),
                                           FIELD(watched_processes),
                                           {0}};

struct call_kind *history_call(struct history *history, const char *name, const char *runtime,
                               const char *type, const char *provider) {
  const struct handle_type *known = handle_type_named(type);
  if (type[0] && !known) return NULL;
  struct table *texts = &history->code.texts;
  struct call_kind call = {.name = table_text(texts, name),
                           .runtime = table_text(texts, runtime),
                           .provider = table_text(texts, provider),
                           .type = known,
                           .family = known ? handle_family(known) : 0,
                           .known_runtime = runtime_with_id(runtime)};
  const void *key[] = {call.name, call.runtime, call.provider, call.type};
  void **slot = table_slot(&history->calls_by_name, key, sizeof key);
  if (*slot) return *slot;
  struct call_kind *added = NEW(struct call_kind);
  *added = call;
  *LIST_ADD(history->calls) = added;
  *slot = added;
  return added;
}

void history_keep_breakdown(struct history *history, struct process_history *process) {
  if (!process->breakdown) return;
  // The list stays sorted, with the highest peak first.
  struct process_history **entry = LIST_ADD(history->with_breakdown);
  while (entry > history->with_breakdown.items &&
         memory_total(&entry[-1]->peak) < memory_total(&process->peak)) {
    *entry = entry[-1];
    entry--;
  }
  *entry = process;
  if (history->with_breakdown.count <= MOST_BREAKDOWNS) return;
  history->with_breakdown.count--;
  struct process_history *lowest = history->with_breakdown.items[history->with_breakdown.count];
  memory_breakdown_free(lowest->breakdown);
  lowest->breakdown = NULL;
}

void history_add_gap(struct history *history, struct gap gap) {
  gap.what = table_text(&history->code.texts, gap.what);
  gap.why = table_text(&history->code.texts, gap.why ? gap.why : "");
  uintptr_t key[] = {gap.reason, (uintptr_t)gap.what, (uintptr_t)gap.why, (uintptr_t)gap.launch};
  size_t number = table_number(&history->gap_numbers, key, sizeof key);
  if (number == history->gaps.count) *LIST_ADD(history->gaps) = gap;
  history->gaps.items[number].may_use_gpu |= gap.may_use_gpu;
}

bool history_ended_normally(const struct process_history *process) {
  return process->ending == ENDING_EXIT || process->ending == ENDING_EXEC;
}

bool history_failed(const struct process_history *process) {
  return process->ending == ENDING_SIGNAL || (process->ending == ENDING_EXIT && process->code);
}

const struct process_history *history_failed_program(const struct history *history) {
  LIST_EACH (process, history->processes) {
    bool exited_in_call = (*process)->ending == ENDING_EXIT_IN_CALL && (*process)->code;
    if ((*process)->is_program && (history_failed(*process) || exited_in_call)) return *process;
  }
  return NULL;
}

bool history_is_openacc_update(const struct history *history, const struct stack *stack) {
  const struct stack_use *use = history_find_use(history, stack);
  return use && !strcmp(use->call->name, "GOACC_update");
}

uint64_t history_elapsed(const struct history *history) {
  uint64_t longest = 0;
  LIST_EACH (process, history->processes)
    if ((*process)->elapsed > longest) longest = (*process)->elapsed;
  return longest;
}

void history_free(struct history *history) {
  LIST_EACH (process, history->processes) {
    facts_free(&(*process)->facts);
    movements_free(&(*process)->movements);
    startup_free(&(*process)->startup);
    memory_breakdown_free((*process)->breakdown);
    free(*process);
  }
  free(history->processes.items);
  free(history->with_breakdown.items);
  costs_free(&history->costs);
  if (history->sources) sources_free(history->sources);
  free(history->sources);
  free(history->gaps.items);
  table_free(&history->gap_numbers, NULL);
  free(history->lookups.items);
  table_free(&history->lookups_seen, NULL);
  free(history->uses.items);
  free(history->calls.items);
  table_free(&history->calls_by_name, free);
  code_free(&history->code);
}
