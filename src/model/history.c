#include "model/history.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(name)                                                                                          \
  { #name, offsetof(struct tally, name) }
const struct tally_field tally_fields[] = {FIELD(allocations),      FIELD(streams),
                                           FIELD(events),           FIELD(other_handles),
                                           FIELD(mappings),         FIELD(transfers),
                                           FIELD(launches),         FIELD(checked_launches),
                                           FIELD(presence_queries), FIELD(presence_agreements),
                                           FIELD(pool_blocks),      FIELD(steps),
                                           FIELD(scopes),           {0}};

struct call_kind *history_call(struct history *history, const char *name, const char *runtime,
                               const char *type, const char *provider) {
  const struct handle_type *known = handle_type_named(type);
  if (type[0] && !known) return NULL;
  struct table *texts = &history->code.texts;
  const void *key[] = {table_text(texts, name), table_text(texts, runtime), table_text(texts, provider),
                       known};
  void **slot = table_slot(&history->calls_by_name, key, sizeof key);
  if (!*slot) {
    struct call_kind *call = *slot = NEW(struct call_kind);
    *call = (struct call_kind){
        key[0], key[1], key[2], known, known ? handle_family(known) : 0, !strcmp(runtime, "CUFILE"), 0};
    *LIST_ADD(history->calls) = call;
  }
  return *slot;
}

void history_add_gap(struct history *history, struct gap gap) {
  gap.what = table_text(&history->code.texts, gap.what);
  gap.why = table_text(&history->code.texts, gap.why ? gap.why : "");
  LIST_EACH (earlier, history->gaps)
    if (earlier->reason == gap.reason && earlier->what == gap.what && earlier->why == gap.why) return;
  *LIST_ADD(history->gaps) = gap;
}

bool history_ended_normally(const struct process_history *process) {
  return process->ending == ENDING_EXIT || process->ending == ENDING_EXEC;
}

bool history_failed(const struct process_history *process) {
  return process->ending == ENDING_SIGNAL || (process->ending == ENDING_EXIT && process->code);
}

void history_free(struct history *history) {
  LIST_EACH (process, history->processes) {
    facts_free(&(*process)->facts);
    startup_free(&(*process)->startup);
    free(*process);
  }
  free(history->processes.items);
  free(history->gaps.items);
  free(history->lookups.items);
  table_free(&history->lookups_seen, NULL);
  free(history->uses.items);
  free(history->calls.items);
  table_free(&history->calls_by_name, free);
  code_free(&history->code);
}
