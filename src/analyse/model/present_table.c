#include "analyse/model/present_table.h"

#include "analyse/model/process.h"

#include <stdlib.h>

struct present_table *present_table_of(struct process *process, const struct step *step) {
  struct present_table *table = rangemap_get(&process->mappings.tables, step->event->context);
  if (!table)
    rangemap_put(&process->mappings.tables, step->event->context, table = NEW(struct present_table));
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
  rangemap_free(&table->ghosts, free);
  rangemap_free(&table->attachments, free);
  rangemap_free(&table->dangling, NULL);
}

void present_table_remove(struct present_table *table, struct mapping *mapping) {
  free_mapping(rangemap_remove(&table->live, mapping->span.start));
}

void present_table_add_ghost(struct present_table *table, struct span span, struct fact *cause) {
  for (struct ghost *old; (old = spans_overlapping(&table->ghosts, span));)
    free(rangemap_remove(&table->ghosts, old->span.start));
  if (!span_bytes(span)) return;
  struct ghost *ghost = NEW(struct ghost);
  *ghost = (struct ghost){span, cause};
  rangemap_put(&table->ghosts, span.start, ghost);
}

bool present_table_was_misled(const struct present_table *table, struct span span) {
  for (const struct ghost *ghost; (ghost = spans_overlapping(&table->ghosts, span));
       span.start = ghost->span.end)
    if (!ghost->cause) return true;
  return false;
}

bool present_table_is_declared(const struct process *process, struct span span) {
  return spans_overlapping(&process->mappings.declared, span);
}

bool present_table_explains_absence(struct process *process, const struct step *step, struct span span,
                                    enum role role) {
  struct present_table *table = present_table_of(process, step);
  struct ghost *ghost = spans_overlapping(&table->ghosts, span);
  uint64_t mode = step->event->detail;
  bool is_needed = role == ROLE_USED_STALE && !(mode & MAPPING_IF_PRESENT);
  if (ghost_is_stale(ghost)) {
    if (!(mode & MAPPING_SCOPED) || role == ROLE_USED_STALE)
      fact_remark(ghost->cause, role, step->stack, span_bytes(span));
    if (role == ROLE_UNMAPPED_LATE && !(mode & MAPPING_SCOPED))
      free(rangemap_remove(&table->ghosts, ghost->span.start));
    return true;
  }
  if (ghost && !ghost->cause && is_needed)
    process_fact(process, FACT_UNKNOWABLE_PRESENCE, step, step->call->type, 0);
  if (ghost || (mode & (MAPPING_IF_PRESENT | MAPPING_DESCRIPTOR | MAPPING_UNSEEN_DIRECTIVES))) return true;
  if ((mode & MAPPING_GLOBALS_UNLISTED) && is_needed && process_module_at(process, span.start)) {
    history_add_gap(process->history, (struct gap){GAP_UNLISTED_GLOBALS, .what = ""});
    return true;
  }
  if (process->inherits) process_fact(process, FACT_INHERITED, step, step->call->type, 0);
  return process->inherits;
}

struct mapping *present_table_require(struct process *process, const struct step *step, struct span span,
                                      enum fact_kind kind) {
  struct present_table *table = present_table_of(process, step);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (mapping && span_holds(mapping->span, span)) return mapping;
  // OpenMP lets an update pass over absent data, but not over a part: libgomp aborts, and LLVM copies
  // nothing.
  bool updates_part = mapping && !mapping->is_descriptor && step->event->head.type == EVENT_REQUIRE &&
                      step->call->type == &handle_types[TYPE_OMP_MAPPING] &&
                      !spans_overlapping(&table->ghosts, span);
  if (!span_bytes(span) || present_table_is_declared(process, span) ||
      (!updates_part && present_table_explains_absence(process, step, span, ROLE_USED_STALE)))
    return NULL;
  bool by_compiler = kind == FACT_ABSENT && (step->event->detail & MAPPING_DECLARED_ARRAY);
  struct fact *fact = process_fact(process, by_compiler ? FACT_DECLARED_ARRAY_ABSENT : kind, step,
                                   step->call->type, span_bytes(span));
  present_table_name(process, fact, present_table_name_of(process, step), span.start);
  if (by_compiler) present_table_add_ghost(table, span, fact);
  if (mapping) {
    fact->numbers[0] = span_bytes(mapping->span);
    fact_remark(fact, ROLE_MAPPED, mapping->stack, span_bytes(mapping->span));
  }
  return NULL;
}

const char *present_table_name_of(const struct process *process, const struct step *step) {
  return rangemap_get(&process->names, step->event->mapping.name);
}

void present_table_name(struct process *process, struct fact *fact, const char *name, uint64_t address) {
  const struct loaded_module *loaded = name ? NULL : process_module_at(process, address);
  struct variable variable = {
      name,
      loaded ? code_variable(&process->history->code, loaded->module, address - loaded->bias, 0) : NULL};
  fact_name(fact, variable);
}
