#include "analyse/model/present_table.h"

#include "analyse/model/process.h"
#include "base/invariant.h"

#include <stdlib.h>

struct present_table *present_table_of(struct process *process, const struct action *action) {
  uint64_t device = action->event->mapping.device;
  struct present_table *table = rangemap_get(&process->mappings.tables, device);
  if (table) return table;
  table = NEW(struct present_table);
  rangemap_put(&process->mappings.tables, device, table);
  return table;
}

static void free_mapping(void *value) {
  struct mapping *mapping = value;
  holdings_remove(&mapping->holding);
  free(mapping->history.items);
  free(mapping);
}

void present_table_clear(struct present_table *table) {
  rangemap_free(&table->live, free_mapping);
  rangemap_free(&table->explained, free);
  rangemap_free(&table->attachments, free);
  rangemap_free(&table->dangling, NULL);
}

void present_table_forget_shutdown(struct present_table *table, struct span span) {
  if (!table->shut_down.count) return;
  SPANS_EACH(struct shut_down_mapping, old, &table->shut_down, span) {
    free(rangemap_remove(&table->shut_down, old->span.start));
  }
}

void present_table_note_shutdown(struct present_table *table, const struct stack *shutdown) {
  RANGEMAP_EACH (entry, &table->live) {
    const struct mapping *mapping = entry.value;
    if (mapping->is_descriptor) continue;
    struct shut_down_mapping *removed = NEW(struct shut_down_mapping);
    *removed = (struct shut_down_mapping){mapping->span, mapping->stack, shutdown};
    free(rangemap_put(&table->shut_down, mapping->span.start, removed));
  }
}

void present_table_remove(struct present_table *table, struct mapping *mapping) {
  const struct mapping *removed = rangemap_remove(&table->live, mapping->span.start);
  ASSERT(removed == mapping);
  free_mapping(mapping);
}

void present_table_forget_explained(struct present_table *table, struct explained_range *range) {
  const struct explained_range *removed = rangemap_remove(&table->explained, range->span.start);
  ASSERT(removed == range);
  free(range);
}

void present_table_explain(struct present_table *table, struct span span, struct fact *cause) {
  if (!span_bytes(span)) return;
  SPANS_EACH(struct explained_range, old, &table->explained, span) {
    present_table_forget_explained(table, old);
  }
  struct explained_range *range = NEW(struct explained_range);
  *range = (struct explained_range){span, cause};
  rangemap_put(&table->explained, span.start, range);
}

bool present_table_was_misled(const struct present_table *table, struct span span) {
  SPANS_EACH(const struct explained_range, range, &table->explained, span) {
    if (!range->cause) return true;
  }
  return false;
}

bool present_table_is_declared(const struct process *process, struct span span) {
  return spans_overlapping(&process->mappings.declared, span);
}

// Lists the action under the stale mapping that it touches. The end of a region is not the program's own act.
static void follow_stale(struct present_table *table, struct explained_range *stale,
                         const struct action *action, struct span span, enum role role) {
  bool ends_region = role == ROLE_UNMAPPED_LATE && (action->event->mapping.mode & MAPPING_SCOPED);
  if (ends_region) return;
  fact_remark(stale->cause, role, action->stack, span_bytes(span));
  if (role == ROLE_UNMAPPED_LATE) present_table_forget_explained(table, stale);
}

bool present_table_explains_absence(struct process *process, const struct action *action, struct span span,
                                    enum role role) {
  ASSERT(role == ROLE_USED_STALE || role == ROLE_UNMAPPED_LATE);
  struct present_table *table = present_table_of(process, action);
  unsigned mode = action->event->mapping.mode;
  bool is_needed = role == ROLE_USED_STALE && !(mode & MAPPING_IF_PRESENT);

  struct explained_range *range = spans_overlapping(&table->explained, span);
  if (explained_by(range, FACT_STALE)) {
    follow_stale(table, range, action, span, role);
    return true;
  }
  if (range) {
    if (!range->cause && is_needed)
      process_fact(process, FACT_UNKNOWABLE_PRESENCE, action, action->call->type, 0);
    return true;
  }
  if (mode & (MAPPING_IF_PRESENT | MAPPING_DESCRIPTOR | MAPPING_UNSEEN_DIRECTIVES)) return true;
  bool may_be_declared = (mode & MAPPING_GLOBALS_UNLISTED) && process_module_at(process, span.start);
  if (may_be_declared && is_needed) {
    history_add_gap(process->history, (struct gap){.reason = GAP_UNLISTED_GLOBALS, .what = ""});
    return true;
  }
  if (process->inherits) process_fact(process, FACT_INHERITED, action, action->call->type, 0);
  return process->inherits;
}

struct mapping *present_table_require(struct process *process, const struct action *action, struct span span,
                                      enum fact_kind kind) {
  struct present_table *table = present_table_of(process, action);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (mapping && span_holds(mapping->span, span)) return mapping;
  if (!span_bytes(span) || present_table_is_declared(process, span)) return NULL;

  // OpenMP lets an update pass over absent data, but not over a part: libgomp aborts, and LLVM copies
  // nothing.
  bool is_openmp_update =
      action->event->head.type == EVENT_REQUIRE && action->call->type == &handle_types[TYPE_OMP_MAPPING];
  bool updates_part =
      is_openmp_update && mapping && !mapping->is_descriptor && !spans_overlapping(&table->explained, span);
  if (!updates_part && present_table_explains_absence(process, action, span, ROLE_USED_STALE)) return NULL;

  bool is_compilers_fault = kind == FACT_ABSENT && (action->event->mapping.mode & MAPPING_DECLARED_ARRAY);
  if (is_compilers_fault) kind = FACT_DECLARED_ARRAY_ABSENT;
  struct fact *fact = process_fact(process, kind, action, action->call->type, span_bytes(span));
  present_table_name(process, fact, present_table_name_of(process, action), span.start);
  if (is_compilers_fault) present_table_explain(table, span, fact);
  if (mapping) {
    fact->details.absent.bytes_present = span_bytes(mapping->span);
    fact_remark(fact, ROLE_MAPPED, mapping->stack, span_bytes(mapping->span));
  }
  const struct shut_down_mapping *removed = spans_overlapping(&table->shut_down, span);
  if (removed && !mapping) {
    fact_remark(fact, ROLE_MAPPED, removed->mapped_at, span_bytes(removed->span));
    fact_remark(fact, ROLE_SHUT_DOWN, removed->shut_down_at, span_bytes(removed->span));
  }
  return NULL;
}

struct variable present_table_name_of(const struct process *process, const struct action *action) {
  const struct mapping_event *item = &action->event->mapping;
  return (struct variable){.name = rangemap_get(&process->names, item->name), .position = item->position};
}

void present_table_name(struct process *process, struct fact *fact, struct variable variable,
                        uint64_t address) {
  const struct address *symbol = variable.name ? NULL : process_global_at(process, address);
  if (symbol) variable = (struct variable){.symbol = symbol};
  fact_name(fact, variable);
}
