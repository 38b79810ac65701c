#include "model/mappings.h"

#include "model/process.h"
#include "model/spans.h"

#include <stdlib.h>
#include <string.h>

struct mapping {
  struct span span;
  const struct call_kind *call;
  const struct stack *stack;
  const struct stack *parent; // where the structure that points to it was mapped
  uint64_t references;
  bool associated;
  remark_list history;
};

// A range whose trouble is already known, so that what follows from it is not reported again.
struct ghost {
  struct span span;
  struct fact *cause; // a stale or partial mapping; NULL where the runtime only claimed that it is present
};

struct present_table {
  struct rangemap live, ghosts;
};

static struct present_table *table_of(struct process *process, const struct step *step) {
  struct present_table *table = rangemap_get(&process->mappings.tables, step->event->context);
  if (!table) rangemap_put(&process->mappings.tables, step->event->context, table = NEW(struct present_table));
  return table;
}

static struct span span_of(const struct step *step) { return span_at(step->event->handle, step->event->bytes); }

static void free_mapping(void *value) {
  struct mapping *mapping = value;
  free(mapping->history.items);
  free(mapping);
}

static void add_ghost(struct present_table *table, struct span span, struct fact *cause) {
  for (struct ghost *old; (old = spans_overlapping(&table->ghosts, span));) free(rangemap_remove(&table->ghosts, old->span.start));
  if (!span_bytes(span)) return;
  struct ghost *ghost = NEW(struct ghost);
  *ghost = (struct ghost){span, cause};
  rangemap_put(&table->ghosts, span.start, ghost);
}

static bool is_stale(const struct ghost *ghost) { return ghost && ghost->cause && ghost->cause->key.kind == FACT_STALE; }

static struct fact *fact_about(struct process *process, enum fact_kind kind, const struct mapping *mapping, uint8_t variant) {
  struct fact_key key = {mapping->stack, mapping->call, mapping->call->type, kind, 0, 0, variant};
  struct fact *fact = facts_add(&process->outcome->facts, key, span_bytes(mapping->span));
  if (fact->count == 1) fact->numbers[1] = mapping->references;
  if (mapping->parent) fact->parent = mapping->parent;
  LIST_EACH (remark, mapping->history) remarks_add(&fact->remarks, *remark);
  return fact;
}

static void report_partial(struct process *process, const struct step *step, struct present_table *table,
                           const struct mapping *earlier) {
  struct span span = span_of(step);
  struct fact *fact = process_fact(process, FACT_PARTIAL, step, step->call->type, span_bytes(span));
  uint64_t numbers[] = {span.start - earlier->span.start, span_bytes(span), span_bytes(earlier->span)};
  if (fact->count == 1) memcpy(fact->numbers, numbers, sizeof numbers);
  fact_remark(fact, ROLE_MAPPED, earlier->stack, span_bytes(earlier->span));
  add_ghost(table, span, fact);
}

void mappings_map(struct process *process, const struct step *step) {
  struct present_table *table = table_of(process, step);
  struct span span = span_of(step);
  bool associated = step->event->detail & MAPPING_ASSOCIATED;
  if (!span_bytes(span)) return;
  process->history->tally.mappings++;
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (mapping && !span_holds(mapping->span, span)) {
    report_partial(process, step, table, mapping);
  } else if (mapping && associated) {
    fact_remark(process_fact(process, FACT_MAPPED_TWICE, step, step->call->type, span_bytes(span)), ROLE_MAPPED,
                mapping->stack, span_bytes(mapping->span));
  } else if (mapping) {
    mapping->references++;
    remarks_add(&mapping->history, (struct remark){ROLE_MAPPED_AGAIN, step->stack, 1, span_bytes(span)});
  } else {
    // A real runtime still has the stale mapping. We go on as if it had been removed, to find the next fault.
    struct ghost *ghost = spans_overlapping(&table->ghosts, span);
    if (is_stale(ghost))
      fact_remark(ghost->cause, span_holds(ghost->span, span) ? ROLE_REUSED_SILENTLY : ROLE_REUSED_FATALLY, step->stack, span_bytes(span));
    mapping = NEW(struct mapping);
    *mapping = (struct mapping){span, step->call, step->stack, .references = 1, .associated = associated};
    rangemap_put(&table->live, span.start, mapping);
  }
}

static void retire(struct process *process, struct present_table *table, struct mapping *mapping) {
  history_use(process->history, mapping->stack)->released++;
  free_mapping(rangemap_remove(&table->live, mapping->span.start));
}

// The data is not in our table. True if that is no news, or cannot be held against the program.
static bool absence_is_explained(struct process *process, const struct step *step, struct present_table *table,
                                 struct span span, enum role role) {
  struct ghost *ghost = spans_overlapping(&table->ghosts, span);
  if (is_stale(ghost)) fact_remark(ghost->cause, role, step->stack, span_bytes(span));
  if (is_stale(ghost) && role == ROLE_UNMAPPED_LATE) free(rangemap_remove(&table->ghosts, ghost->span.start));
  else if (ghost && !ghost->cause && role == ROLE_USED_STALE) process_fact(process, FACT_UNKNOWABLE_PRESENCE, step, step->call->type, 0);
  else if (!ghost && process->inherits) process_fact(process, FACT_INHERITED, step, step->call->type, 0);
  return ghost || process->inherits;
}

void mappings_unmap(struct process *process, const struct step *step) {
  struct present_table *table = table_of(process, step);
  struct span span = span_of(step);
  uint64_t mode = step->event->detail;
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (!mapping) {
    if (!absence_is_explained(process, step, table, span, ROLE_UNMAPPED_LATE))
      process_fact(process, mode & MAPPING_ASSOCIATED ? FACT_NEVER_ACQUIRED : FACT_NOTHING_TO_UNMAP, step, step->call->type, 0);
  } else if (!span_holds(mapping->span, span)) {
    struct ghost *ghost = spans_overlapping(&table->ghosts, span);
    if (ghost && ghost->cause && ghost->cause->key.kind == FACT_PARTIAL && span_holds(ghost->span, span)) return;
    report_partial(process, step, table, mapping);
    retire(process, table, mapping);
  } else if (mode & MAPPING_ASSOCIATED) {
    if (!mapping->associated)
      fact_remark(process_fact(process, FACT_WRONG_RELEASE, step, step->call->type, span_bytes(mapping->span)), ROLE_MAPPED,
                  mapping->stack, span_bytes(mapping->span));
    retire(process, table, mapping);
  } else if (!mapping->associated && (mapping->references == 1 || (mode & MAPPING_FINALIZE))) {
    retire(process, table, mapping);
  } else {
    mapping->references -= mapping->references > 1;
    remarks_add(&mapping->history, (struct remark){ROLE_UNMAPPED, step->stack, 1, span_bytes(span)});
  }
}

// The mapping that holds the whole span. If there is none, that is a fact of this kind.
static struct mapping *require(struct process *process, const struct step *step, struct span span, enum fact_kind kind) {
  struct present_table *table = table_of(process, step);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (mapping && span_holds(mapping->span, span)) return mapping;
  if (!span_bytes(span) || absence_is_explained(process, step, table, span, ROLE_USED_STALE)) return NULL;
  struct fact *fact = process_fact(process, kind, step, step->call->type, span_bytes(span));
  if (mapping) {
    fact->numbers[0] = span_bytes(mapping->span);
    fact_remark(fact, ROLE_MAPPED, mapping->stack, span_bytes(mapping->span));
  }
  return NULL;
}

void mappings_require(struct process *process, const struct step *step) { require(process, step, span_of(step), FACT_ABSENT); }

void mappings_attach(struct process *process, const struct step *step) {
  struct mapping *parent = require(process, step, span_at(step->event->handle, sizeof(void *)), FACT_ABSENT_FOR_ATTACH);
  if (!parent || !step->event->bytes) return;
  struct mapping *member = require(process, step, span_at(step->event->bytes, 1), FACT_ABSENT_FOR_ATTACH);
  if (member && member != parent) member->parent = parent->stack;
}

void mappings_detach(struct process *process, const struct step *step) {
  require(process, step, span_at(step->event->handle, sizeof(void *)), FACT_ABSENT_FOR_ATTACH);
}

void mappings_assume_present(struct process *process, const struct step *step) {
  struct present_table *table = table_of(process, step);
  struct span span = span_at(step->event->handle, step->event->bytes ? step->event->bytes : 1);
  if (!spans_overlapping(&table->live, span) && !spans_overlapping(&table->ghosts, span)) add_ghost(table, span, NULL);
}

static void report_held(struct process *process, struct present_table *table, const struct stack *shutdown) {
  RANGEMAP_EACH (entry, &table->live) {
    const struct mapping *mapping = entry.value;
    enum fact_kind kind = !shutdown && !history_ended_normally(process->outcome) ? FACT_HELD_AT_DEATH
                          : process_module_at(process, mapping->span.start)      ? FACT_LEAKED_STATIC
                                                                                 : FACT_LEAKED;
    struct fact *fact = fact_about(process, kind, mapping, 0);
    if (shutdown) fact_remark(fact, ROLE_CONTEXT_ENDED, shutdown, span_bytes(mapping->span));
  }
  rangemap_free(&table->live, free_mapping);
  rangemap_free(&table->ghosts, free);
}

// acc_shutdown ends every device of a type.
void mappings_shut_down(struct process *process, const struct step *step) {
  resources_sweep(process, step->stack, step->event->context, true);
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    resources_sweep(process, step->stack, entry.key, true);
    report_held(process, entry.value, step->stack);
  }
}

void mappings_lose_host_memory(struct process *process, const struct stack *stack, uint64_t start, uint64_t bytes,
                               enum host_free how, uint64_t frame) {
  struct span span = span_at(start, bytes);
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    struct present_table *table = entry.value;
    struct span rest = span;
    for (struct ghost *ghost; (ghost = spans_overlapping(&table->ghosts, rest));) {
      rest.start = ghost->span.end;
      if (!is_stale(ghost)) free(rangemap_remove(&table->ghosts, ghost->span.start));
    }
    for (struct mapping *mapping; (mapping = spans_overlapping(&table->live, span));) {
      struct fact *fact = fact_about(process, FACT_STALE, mapping, (uint8_t)how);
      fact->numbers[2] = frame;
      fact_remark(fact, how == FREED_BY_RETURN ? ROLE_RETURNED : ROLE_FREED, stack, span_bytes(mapping->span));
      add_ghost(table, mapping->span, fact);
      free_mapping(rangemap_remove(&table->live, mapping->span.start));
    }
  }
}

void mappings_host_free(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  if (event->detail < HOST_FREE_LIMIT && !(event->head.flags & EVENT_IN_CALL))
    mappings_lose_host_memory(process, step->stack, event->handle, event->bytes, (enum host_free)event->detail, event->context);
}

void mappings_finish(struct process *process) {
  RANGEMAP_EACH (entry, &process->mappings.tables) report_held(process, entry.value, NULL);
  rangemap_free(&process->mappings.tables, free);
}
