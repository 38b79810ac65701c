#include "analyse/model/mappings.h"

#include "analyse/model/attachments.h"
#include "analyse/model/process.h"

#include <stdlib.h>
#include <string.h>

static struct span span_of(const struct step *step) {
  return span_at(step->event->handle, step->event->bytes);
}

static struct fact *fact_about(struct process *process, enum fact_kind kind, const struct mapping *mapping,
                               uint8_t variant) {
  struct fact_key key = {mapping->stack, mapping->call, mapping->call->type, kind, .variant = variant};
  struct fact *fact = facts_add(&process->outcome->facts, key, span_bytes(mapping->span));
  if (fact->count == 1) {
    fact->numbers[1] = mapping->presence.dynamic + mapping->presence.structured;
    fact->numbers[3] = mapping->mode;
  }
  if (mapping->parent) fact->parent = mapping->parent;
  present_table_name(process, fact, mapping->name, mapping->span.start);
  LIST_EACH (remark, mapping->history) remarks_add(&fact->remarks, *remark);
  return fact;
}

static void note_overlap(struct fact *fact, struct span span, struct span earlier) {
  if (!fact->overlap.bytes)
    fact->overlap =
        (struct overlap){(int64_t)(span.start - earlier.start), span_bytes(span), span_bytes(earlier)};
}

static struct fact *fact_beside(struct process *process, enum fact_kind kind, const struct step *step,
                                const struct mapping *earlier) {
  struct fact *fact = process_fact(process, kind, step, step->call->type, step->event->bytes);
  fact_remark(fact, earlier->is_descriptor ? ROLE_POINTER_MAPPED : ROLE_MAPPED, earlier->stack,
              span_bytes(earlier->span));
  note_overlap(fact, span_of(step), earlier->span);
  present_table_name(process, fact, present_table_name_of(process, step), step->event->handle);
  return fact;
}

static void report_partial(struct process *process, const struct step *step, struct present_table *table,
                           const struct mapping *earlier) {
  struct span span = span_of(step);
  if (present_table_was_misled(table, span)) {
    process_fact(process, FACT_UNKNOWABLE_PRESENCE, step, step->call->type, 0);
    return;
  }
  struct fact *fact = fact_beside(process, FACT_PARTIAL, step, earlier);
  uint64_t numbers[] = {span.start - earlier->span.start, span_bytes(span), span_bytes(earlier->span),
                        span.start};
  if (fact->count == 1) memcpy(fact->numbers, numbers, sizeof numbers);
  present_table_add_ghost(table, span, fact);
}

static void drop(struct present_table *table, struct mapping *mapping, const struct stack *unmapped_at) {
  attachments_forget(table, mapping, unmapped_at);
  present_table_remove(table, mapping);
}

static void retire(struct process *process, const struct step *step, struct present_table *table,
                   struct mapping *mapping) {
  history_use(process->history, mapping->stack)->released++;
  drop(table, mapping, step->stack);
}

// A real runtime still has any stale mapping here. We go on as if it had been removed, to find the next
// fault.
static void add_mapping(struct process *process, const struct step *step, struct present_table *table) {
  const struct event *event = step->event;
  struct span span = span_of(step);
  bool is_descriptor = event->detail & MAPPING_DESCRIPTOR;
  struct ghost *ghost = is_descriptor ? NULL : spans_overlapping(&table->ghosts, span);
  if (ghost_is_stale(ghost))
    fact_remark(ghost->cause, span_holds(ghost->span, span) ? ROLE_REUSED_SILENTLY : ROLE_REUSED_FATALLY,
                step->stack, span_bytes(span));
  if (ghost_is_stale(ghost)) note_overlap(ghost->cause, span, ghost->span);
  // The program was told that it is present, and maps it all the same: the answer did no harm.
  if (ghost && !ghost->cause && span_holds(span, ghost->span))
    free(rangemap_remove(&table->ghosts, ghost->span.start));
  struct mapping *mapping = NEW(struct mapping);
  *mapping = (struct mapping){span,
                              presence_begin(event),
                              step->call,
                              step->stack,
                              .name = present_table_name_of(process, step),
                              .thread = event->thread,
                              .mode = (uint16_t)event->detail,
                              .is_descriptor = is_descriptor};
  rangemap_put(&table->live, span.start, mapping);
  if (is_descriptor) return;
  holdings_add(process, &mapping->holding,
               (struct fact_key){step->stack, step->call, .type = step->call->type}, span_bytes(span), 0,
               event->thread);
  costs_note_mapping(&process->costs, step->stack, span.start, span_bytes(span));
}

static void declare(struct process *process, struct span span) {
  if (present_table_is_declared(process, span)) return;
  struct span *declared = NEW(struct span);
  *declared = span;
  rangemap_put(&process->mappings.declared, span.start, declared);
}

// An implicit mapping, or a descriptor's, settles for whatever part is there.
static bool reaches(const struct mapping *mapping, const struct step *step) {
  return mapping && (span_holds(mapping->span, span_of(step)) ||
                     (step->event->detail & (MAPPING_IMPLICIT | MAPPING_DESCRIPTOR)));
}

void mappings_map(struct process *process, const struct step *step) {
  struct span span = span_of(step);
  uint64_t mode = step->event->detail;
  if (span_bytes(span) && (mode & MAPPING_PERMANENT)) declare(process, span);
  if (!span_bytes(span) || (mode & MAPPING_PERMANENT)) return;
  process->outcome->tally.mappings += !(mode & (MAPPING_DESCRIPTOR | MAPPING_UNCOUNTED));
  process->outcome->hears_reports |= (mode & MAPPING_REPORTED) != 0;
  if (present_table_is_declared(process, span) || ((mode & MAPPING_REPORTED) && (mode & MAPPING_UNCOUNTED)))
    return;

  struct present_table *table = present_table_of(process, step);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  for (; mapping && (mode & MAPPING_REPORTED); mapping = spans_overlapping(&table->live, span))
    drop(table, mapping, NULL); // the runtime's word stands
  if (reaches(mapping, step) && (mode & MAPPING_ASSOCIATED)) {
    if (!mapping->presence.associated || step->call->type == &handle_types[TYPE_ACC_MAPPING])
      fact_beside(process, FACT_MAPPED_TWICE, step, mapping);
  } else if (reaches(mapping, step)) {
    if (presence_enter(&mapping->presence, step->event) && !(mode & (MAPPING_SCOPED | MAPPING_DESCRIPTOR)))
      remarks_add(&mapping->history, (struct remark){ROLE_MAPPED_AGAIN, step->stack, 1, span_bytes(span)});
    if (mode & MAPPING_COMPUTES) attachments_note_use(process, step, table);
  } else if ((mode & MAPPING_REQUIRED) || (!mapping && (mode & MAPPING_IF_PRESENT))) {
    present_table_require(process, step, span, FACT_ABSENT);
  } else if (mapping) {
    report_partial(process, step, table, mapping);
  } else {
    add_mapping(process, step, table);
  }
}

static void unmap_absent(struct process *process, const struct step *step) {
  uint64_t mode = step->event->detail;
  if (mode & MAPPING_REQUIRED)
    present_table_require(process, step, span_of(step), FACT_ABSENT);
  else if (!present_table_explains_absence(process, step, span_of(step), ROLE_UNMAPPED_LATE))
    process_fact(process, mode & MAPPING_ASSOCIATED ? FACT_NEVER_ACQUIRED : FACT_NOTHING_TO_UNMAP, step,
                 step->call->type, 0);
}

void mappings_unmap(struct process *process, const struct step *step) {
  struct present_table *table = present_table_of(process, step);
  struct span span = span_of(step);
  uint64_t mode = step->event->detail;
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (present_table_is_declared(process, span)) return;
  if (!mapping) {
    unmap_absent(process, step);
  } else if (!reaches(mapping, step)) {
    struct ghost *ghost = spans_overlapping(&table->ghosts, span);
    bool is_known =
        ghost && ghost->cause && ghost->cause->key.kind == FACT_PARTIAL && span_holds(ghost->span, span);
    if (!is_known && (mode & MAPPING_IF_PRESENT) && !(mode & MAPPING_SCOPED))
      remarks_add(&mapping->history, (struct remark){ROLE_UNMAP_IGNORED, step->stack, 1, span_bytes(span)});
    if (is_known || mapping->is_descriptor || (mode & MAPPING_IF_PRESENT)) return;
    report_partial(process, step, table, mapping);
    retire(process, step, table, mapping);
  } else if ((mode & MAPPING_ASSOCIATED) && !mapping->presence.associated) {
    fact_beside(process, FACT_WRONG_RELEASE, step, mapping);
    retire(process, step, table, mapping);
  } else if (presence_leave(&mapping->presence, step->event)) {
    retire(process, step, table, mapping);
  } else if (!(mode & (MAPPING_SCOPED | MAPPING_DESCRIPTOR | MAPPING_UNCOUNTED))) {
    remarks_add(&mapping->history, (struct remark){ROLE_UNMAPPED, step->stack, 1, span_bytes(span)});
  }
}

void mappings_require(struct process *process, const struct step *step) {
  present_table_require(process, step, span_of(step), FACT_ABSENT);
}

void mappings_construct(struct process *process, const struct step *step) {
  process_count_launches(process, step->event->detail != 0);
  if (process->mappings.uses.count) attachments_check_uses(process, step);
}

// Without a device the answer is always yes, and a program may then skip a mapping that it would have made.
// A "no" for something that this very thread mapped shows that our table is wrong, so the runtime's word
// stands.
void mappings_compare(struct process *process, const struct step *step) {
  struct present_table *table = present_table_of(process, step);
  struct tally *tally = &process->outcome->tally;
  struct span span = span_of(step);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  struct ghost *ghost = spans_overlapping(&table->ghosts, span);
  bool theirs = step->event->detail & MAPPING_REQUIRED;
  bool ours = (mapping && span_holds(mapping->span, span)) || present_table_is_declared(process, span);
  tally->presence_queries++;
  tally->presence_agreements += ours == theirs || (theirs && ghost_is_stale(ghost));
  if (theirs && !mapping && ghost_is_stale(ghost))
    fact_remark(ghost->cause, ROLE_USED_STALE, step->stack, span_bytes(span));
  if (theirs && !ours && !mapping && !ghost) present_table_add_ghost(table, span, NULL);
  if (!theirs && ours && mapping && mapping->thread == step->event->thread) {
    if (!mapping->is_descriptor) process_fact(process, FACT_DISAGREEMENT, step, step->call->type, 0);
    drop(table, mapping, NULL);
  }
}

bool mappings_know_address(const struct process *process, uint64_t address) {
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    const struct present_table *table = entry.value;
    if (spans_overlapping(&table->live, span_at(address, 1)) ||
        spans_overlapping(&table->ghosts, span_at(address, 1)))
      return true;
  }
  return present_table_is_declared(process, span_at(address, 1));
}

struct holding *mappings_holding_at(const struct process *process, uint64_t address) {
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    struct mapping *mapping =
        spans_overlapping(&((struct present_table *)entry.value)->live, span_at(address, 1));
    if (mapping) return &mapping->holding;
  }
  return NULL;
}

static void report_held(struct process *process, struct present_table *table, const struct stack *shutdown) {
  RANGEMAP_EACH (entry, &table->live) {
    const struct mapping *mapping = entry.value;
    // A program may exit from inside a region.
    bool only_scoped = !mapping->presence.associated &&
                       mapping->presence.dynamic <=
                           ((mapping->mode & (MAPPING_SCOPED | MAPPING_STRUCTURED)) == MAPPING_SCOPED);
    if (mapping->is_descriptor || only_scoped) continue;
    enum fact_kind kind = !shutdown && !history_ended_normally(process->outcome) ? FACT_HELD_AT_DEATH
                          : process_module_at(process, mapping->span.start)      ? FACT_LEAKED_STATIC
                                                                                 : FACT_LEAKED;
    struct fact *fact = fact_about(process, kind, mapping, mapping->holding.standing);
    if (shutdown) fact_remark(fact, ROLE_CONTEXT_ENDED, shutdown, span_bytes(mapping->span));
  }
  present_table_clear(table);
}

// acc_shutdown ends every device of a type.
void mappings_shut_down(struct process *process, const struct step *step) {
  resources_sweep(process, step->stack, step->event->context, true);
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    resources_sweep(process, step->stack, entry.key, true);
    report_held(process, entry.value, step->stack);
  }
}

static void report_stale(struct process *process, struct present_table *table, const struct mapping *mapping,
                         const struct host_loss *loss) {
  struct fact *fact = fact_about(process, FACT_STALE, mapping, (uint8_t)loss->how);
  fact->numbers[2] = loss->frame;
  fact_remark(fact, loss->how == FREED_BY_RETURN ? ROLE_RETURNED : ROLE_FREED, loss->stack,
              span_bytes(mapping->span));
  present_table_add_ghost(table, mapping->span, fact);
  if (loss->how != FREED_BY_RETURN || loss->frame >= loss->stack->depth || mapping->name) return;
  // Debug information counts from the frame's top. On x86-64 the return address lies between the two.
  const struct address *function = loss->stack->addresses[loss->frame];
  uint64_t depth = loss->start + loss->bytes + (loss->reaches_top ? 0 : sizeof(void *)) - mapping->span.start;
  fact_name(fact, (struct variable){NULL, code_variable(&process->history->code, function->module,
                                                        function->offset, depth)});
}

void mappings_lose_host_memory(struct process *process, const struct host_loss *loss) {
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    struct present_table *table = entry.value;
    struct span rest = span_at(loss->start, loss->bytes);
    bool misled = present_table_was_misled(table, rest); // so it may have skipped the unmapping too
    for (struct ghost *ghost; (ghost = spans_overlapping(&table->ghosts, rest));) {
      rest.start = ghost->span.end;
      if (!ghost_is_stale(ghost)) free(rangemap_remove(&table->ghosts, ghost->span.start));
    }
    rest = span_at(loss->start, loss->bytes);
    for (struct mapping *mapping; (mapping = spans_overlapping(&table->live, rest));) {
      rest.start = mapping->span.end;
      // A return is noticed late. By then another thread may have mapped a newer frame's variable there.
      if (loss->how == FREED_BY_RETURN && mapping->thread != loss->thread) continue;
      if (misled && loss->how != FREED_BY_RETURN)
        fact_about(process, FACT_UNKNOWABLE_PRESENCE, mapping, 0);
      else if (!mapping->is_descriptor)
        report_stale(process, table, mapping, loss);
      drop(table, mapping, NULL);
    }
  }
}

void mappings_host_free(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  if (event->detail >= HOST_FREE_LIMIT || (event->head.flags & EVENT_IN_CALL)) return;
  mappings_lose_host_memory(
      process, &(struct host_loss){step->stack, event->handle, event->bytes, (enum host_free)event->detail,
                                   event->context, event->thread, event->head.flags & EVENT_TO_FRAME_TOP});
}

void mappings_finish(struct process *process) {
  RANGEMAP_EACH (entry, &process->mappings.tables) report_held(process, entry.value, NULL);
  rangemap_free(&process->mappings.tables, free);
  rangemap_free(&process->mappings.declared, free);
  free(process->mappings.uses.items);
}
