#include "analyse/model/mappings.h"

#include "analyse/model/attachments.h"
#include "analyse/model/process.h"
#include "analyse/model/sections.h"
#include "base/invariant.h"

#include <stdlib.h>

static struct span span_of(const struct action *action) {
  return span_at(action->event->mapping.address, action->event->mapping.bytes);
}

// ---- Facts

// A fact that is located where the mapping was made, with all that has been done to it since.
static struct fact *fact_about(struct process *process, enum fact_kind kind, const struct mapping *mapping,
                               uint8_t variant) {
  struct fact_key key = {.stack = mapping->stack,
                         .call = mapping->call,
                         .type = mapping->call->type,
                         .kind = kind,
                         .variant = variant};
  struct fact *fact = facts_add(&process->outcome->facts, key, span_bytes(mapping->span));
  if (fact->count == 1) {
    fact->details.mapping.references = mapping->presence.dynamic + mapping->presence.structured;
    fact->details.mapping.mode = mapping->mode;
  }
  if (mapping->parent) fact->parent = mapping->parent;
  // A local variable that has gone out of scope is named from the debug information.
  bool is_returned_local = kind == FACT_STALE && variant == FREED_BY_RETURN && !mapping->variable.name;
  if (!is_returned_local) present_table_name(process, fact, mapping->variable, mapping->span.start);
  LIST_EACH (remark, mapping->history) remarks_add(&fact->remarks, *remark);
  return fact;
}

static void note_overlap(struct fact *fact, struct span span, struct span earlier) {
  if (fact->overlap.bytes) return;
  fact->overlap = (struct overlap){.offset = (int64_t)(span.start - earlier.start),
                                   .bytes = span_bytes(span),
                                   .earlier_bytes = span_bytes(earlier)};
}

// A fact that is located at the action, which clashes with an earlier mapping.
static struct fact *fact_against(struct process *process, enum fact_kind kind, const struct action *action,
                                 const struct mapping *earlier) {
  const struct mapping_event *item = &action->event->mapping;
  struct fact *fact = process_fact(process, kind, action, action->call->type, item->bytes);
  enum role role = earlier->is_descriptor ? ROLE_POINTER_MAPPED : ROLE_MAPPED;
  fact_remark(fact, role, earlier->stack, span_bytes(earlier->span));
  note_overlap(fact, span_of(action), earlier->span);
  present_table_name(process, fact, present_table_name_of(process, action), item->address);
  return fact;
}

static void report_partial(struct process *process, const struct action *action, struct present_table *table,
                           const struct mapping *earlier) {
  struct span span = span_of(action);
  if (present_table_was_misled(table, span)) {
    process_fact(process, FACT_UNKNOWABLE_PRESENCE, action, action->call->type, 0);
    return;
  }
  if (action->event->head.type == EVENT_MAP) sections_note(process, action);
  struct fact *fact = fact_against(process, FACT_PARTIAL, action, earlier);
  if (fact->count == 1)
    fact->details.partial = (struct partial_details){.offset = span.start - earlier->span.start,
                                                     .bytes = span_bytes(span),
                                                     .earlier_bytes = span_bytes(earlier->span),
                                                     .address = span.start};
  present_table_explain(table, span, fact);
}

// Keeps what the action did to the mapping, in case that ends up in a fact.
static void add_to_history(struct mapping *mapping, enum role role, const struct action *action) {
  remarks_add(&mapping->history,
              (struct remark){
                  .role = role, .stack = action->stack, .count = 1, .bytes = span_bytes(span_of(action))});
}

// ---- Mapping

// `unmapped_at` is NULL if the mapping goes for another reason than the program's unmapping it.
static void drop(struct present_table *table, struct mapping *mapping, const struct stack *unmapped_at) {
  attachments_forget(table, mapping, unmapped_at);
  present_table_remove(table, mapping);
}

// For a new mapping over a range whose absence had been explained.
static void map_over_explained(struct present_table *table, const struct action *action) {
  struct span span = span_of(action);
  struct explained_range *range = spans_overlapping(&table->explained, span);
  if (explained_by(range, FACT_STALE)) {
    // A real runtime still has the stale mapping. We go on as if it had been removed, to find the next fault.
    enum role role = span_holds(range->span, span) ? ROLE_REUSED_SILENTLY : ROLE_REUSED_FATALLY;
    fact_remark(range->cause, role, action->stack, span_bytes(span));
    note_overlap(range->cause, span, range->span);
  } else if (range && !range->cause && span_holds(span, range->span)) {
    // The program was told that it is present, and maps it all the same, so the answer did no harm.
    present_table_forget_explained(table, range);
  }
}

static void add_mapping(struct process *process, const struct action *action, struct present_table *table) {
  const struct event *event = action->event;
  struct span span = span_of(action);
  bool is_descriptor = event->mapping.mode & MAPPING_DESCRIPTOR;
  if (!is_descriptor) map_over_explained(table, action);

  struct mapping *mapping = NEW(struct mapping);
  *mapping = (struct mapping){.span = span,
                              .presence = presence_begin(event),
                              .call = action->call,
                              .stack = action->stack,
                              .variable = present_table_name_of(process, action),
                              .thread = event->thread,
                              .mode = event->mapping.mode,
                              .copies = event->mapping.copies,
                              .is_descriptor = is_descriptor};
  const struct mapping *replaced = rangemap_put(&table->live, span.start, mapping);
  ASSERT(!replaced); // live mappings never overlap
  if (is_descriptor) return;
  if (!(event->mapping.mode & MAPPING_UNCOUNTED)) process->outcome->tally.mappings_made++;
  present_table_forget_shutdown(table, span);
  order_note_mapping(process, action);
  sections_note(process, action);
  copyouts_note_use(mapping, action);
  struct fact_key key = {.stack = action->stack, .call = action->call, .type = action->call->type};
  holdings_add(process, &mapping->holding, key, span_bytes(span), 0, event->thread);
  costs_note_mapping(&process->costs, action->stack, span.start, span_bytes(span));
}

static void declare(struct process *process, struct span span) {
  if (present_table_is_declared(process, span)) return;
  struct span *declared = NEW(struct span);
  *declared = span;
  rangemap_put(&process->mappings.declared, span.start, declared);
}

// Whether a mapping that overlaps the action's range counts as that range. An implicit mapping, or a
// descriptor's, settles for whatever part is there.
static bool serves(const struct mapping *mapping, const struct action *action) {
  if (action->event->mapping.mode & (MAPPING_IMPLICIT | MAPPING_DESCRIPTOR)) return true;
  return span_holds(mapping->span, span_of(action));
}

static void map_present(struct process *process, const struct action *action, struct present_table *table,
                        struct mapping *mapping) {
  unsigned mode = action->event->mapping.mode;
  if (mode & MAPPING_ASSOCIATED) {
    // OpenMP lets a program associate the same memory again, and OpenACC does not.
    if (!mapping->presence.associated || action->call->type == &handle_types[TYPE_ACC_MAPPING])
      fact_against(process, FACT_MAPPED_TWICE, action, mapping);
    return;
  }
  bool gained_reference = presence_enter(&mapping->presence, action->event);
  if (gained_reference && !(mode & (MAPPING_SCOPED | MAPPING_DESCRIPTOR)))
    add_to_history(mapping, ROLE_MAPPED_AGAIN, action);
  copyouts_note_use(mapping, action);
  if (mode & MAPPING_COMPUTES) attachments_note_use(process, action, table);
}

void mappings_map(struct process *process, const struct action *action) {
  struct span span = span_of(action);
  unsigned mode = action->event->mapping.mode;
  if (!span_bytes(span)) return;
  if (mode & MAPPING_PERMANENT) {
    declare(process, span);
    return;
  }
  bool is_reported = mode & MAPPING_REPORTED;
  if (!(mode & (MAPPING_DESCRIPTOR | MAPPING_UNCOUNTED))) process->outcome->tally.mappings++;
  if (is_reported) process->outcome->hears_reports = true;
  if (present_table_is_declared(process, span) || (is_reported && (mode & MAPPING_UNCOUNTED))) return;

  struct present_table *table = present_table_of(process, action);
  if (is_reported) { // the runtime says that the range was free, and its word stands
    SPANS_EACH(struct mapping, outdated, &table->live, span) { drop(table, outdated, NULL); }
  }
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (mapping && serves(mapping, action))
    map_present(process, action, table, mapping);
  else if ((mode & MAPPING_REQUIRED) || (!mapping && (mode & MAPPING_IF_PRESENT)))
    present_table_require(process, action, span, FACT_ABSENT);
  else if (mapping)
    report_partial(process, action, table, mapping);
  else
    add_mapping(process, action, table);
}

// ---- Unmapping

static void retire(struct process *process, const struct action *action, struct present_table *table,
                   struct mapping *mapping) {
  history_use(process->history, mapping->stack)->released++;
  drop(table, mapping, action->stack);
}

static void unmap_absent(struct process *process, const struct action *action) {
  unsigned mode = action->event->mapping.mode;
  if (mode & MAPPING_REQUIRED) {
    present_table_require(process, action, span_of(action), FACT_ABSENT);
  } else if (!present_table_explains_absence(process, action, span_of(action), ROLE_UNMAPPED_LATE)) {
    enum fact_kind kind = mode & MAPPING_ASSOCIATED ? FACT_NEVER_ACQUIRED : FACT_NOTHING_TO_UNMAP;
    process_fact(process, kind, action, action->call->type, 0);
  }
}

// For a range that overlaps the mapping without fitting inside it.
static void unmap_partly_present(struct process *process, const struct action *action,
                                 struct present_table *table, struct mapping *mapping) {
  struct span span = span_of(action);
  unsigned mode = action->event->mapping.mode;
  const struct explained_range *range = spans_overlapping(&table->explained, span);
  if (explained_by(range, FACT_PARTIAL) && span_holds(range->span, span))
    return; // reported when it was mapped
  if (mode & MAPPING_IF_PRESENT) {
    if (!(mode & MAPPING_SCOPED)) add_to_history(mapping, ROLE_UNMAP_IGNORED, action);
    return;
  }
  if (mapping->is_descriptor) return;
  report_partial(process, action, table, mapping);
  retire(process, action, table, mapping);
}

void mappings_unmap(struct process *process, const struct action *action) {
  struct present_table *table = present_table_of(process, action);
  struct span span = span_of(action);
  unsigned mode = action->event->mapping.mode;
  if (present_table_is_declared(process, span)) return;
  struct mapping *mapping = spans_overlapping(&table->live, span);
  if (!mapping) {
    unmap_absent(process, action);
  } else if (!serves(mapping, action)) {
    unmap_partly_present(process, action, table, mapping);
  } else if ((mode & MAPPING_ASSOCIATED) && !mapping->presence.associated) {
    fact_against(process, FACT_WRONG_RELEASE, action, mapping);
    retire(process, action, table, mapping);
  } else if (presence_leave(&mapping->presence, action->event)) {
    copyouts_note_unmap(process, mapping, action, true);
    retire(process, action, table, mapping);
  } else {
    copyouts_note_unmap(process, mapping, action, false);
    if (!(mode & (MAPPING_SCOPED | MAPPING_DESCRIPTOR | MAPPING_UNCOUNTED)))
      add_to_history(mapping, ROLE_UNMAPPED, action);
  }
}

// ---- Uses and questions

void mappings_require(struct process *process, const struct action *action) {
  struct mapping *mapping = present_table_require(process, action, span_of(action), FACT_ABSENT);
  if (mapping) copyouts_note_use(mapping, action);
}

void mappings_construct(struct process *process, const struct action *action) {
  if (action->event->construct.computes) process_count_launches(process, 1);
  if (process->mappings.uses.count) attachments_check_uses(process, action);
}

void mappings_compare(struct process *process, const struct action *action) {
  struct present_table *table = present_table_of(process, action);
  struct span span = span_of(action);
  struct mapping *mapping = spans_overlapping(&table->live, span);
  struct explained_range *range = spans_overlapping(&table->explained, span);
  bool is_stale = explained_by(range, FACT_STALE);
  bool runtime_says_present = action->event->mapping.mode & MAPPING_REQUIRED;
  bool model_says_present =
      (mapping && span_holds(mapping->span, span)) || present_table_is_declared(process, span);

  struct tally *tally = &process->outcome->tally;
  tally->presence_queries++;
  if (model_says_present == runtime_says_present || (runtime_says_present && is_stale))
    tally->presence_agreements++;

  if (runtime_says_present) {
    if (mapping) return;
    if (is_stale) fact_remark(range->cause, ROLE_USED_STALE, action->stack, span_bytes(span));
    // Without a device the answer is always yes, and a program may then skip a mapping that it would have
    // made.
    if (!model_says_present && !range) present_table_explain(table, span, NULL);
  } else if (model_says_present && mapping && mapping->thread == action->event->thread) {
    // A "no" for something that this very thread mapped shows that our table is wrong.
    if (!mapping->is_descriptor) process_fact(process, FACT_DISAGREEMENT, action, action->call->type, 0);
    drop(table, mapping, NULL);
  }
}

bool mappings_know_address(const struct process *process, uint64_t address) {
  struct span byte = span_at(address, 1);
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    const struct present_table *table = entry.value;
    if (spans_overlapping(&table->live, byte) || spans_overlapping(&table->explained, byte)) return true;
  }
  return present_table_is_declared(process, byte);
}

struct holding *mappings_holding_at(const struct process *process, uint64_t address) {
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    const struct present_table *table = entry.value;
    struct mapping *mapping = spans_overlapping(&table->live, span_at(address, 1));
    if (mapping) return &mapping->holding;
  }
  return NULL;
}

// ---- Host memory that goes away while it is mapped

// Names the local variable that the mapping was of. Debug information counts from the top of the function's
// frame, and on x86-64 the return address lies between that and the end of the lost range.
static void name_local_variable(struct process *process, struct fact *fact, const struct mapping *mapping,
                                const struct host_loss *loss) {
  if (loss->frame >= loss->stack->depth) return;
  const struct address *function = loss->stack->addresses[loss->frame];
  uint64_t frame_top = loss->start + loss->bytes;
  if (!loss->reaches_top) frame_top += sizeof(void *);
  uint64_t depth = frame_top - mapping->span.start;
  const struct address *symbol =
      code_variable(&process->history->code, function->module, function->offset, depth);
  fact_name(fact, (struct variable){.symbol = symbol});
}

static void report_stale(struct process *process, struct present_table *table, const struct mapping *mapping,
                         const struct host_loss *loss) {
  bool has_returned = loss->how == FREED_BY_RETURN;
  struct fact *fact = fact_about(process, FACT_STALE, mapping, (uint8_t)loss->how);
  fact->details.mapping.returned_frame = loss->frame;
  fact_remark(fact, has_returned ? ROLE_RETURNED : ROLE_FREED, loss->stack, span_bytes(mapping->span));
  present_table_explain(table, mapping->span, fact);
  if (has_returned && !mapping->variable.name) name_local_variable(process, fact, mapping, loss);
}

static void lose_host_memory(struct process *process, struct present_table *table,
                             const struct host_loss *loss) {
  struct span lost = span_at(loss->start, loss->bytes);
  bool has_returned = loss->how == FREED_BY_RETURN;
  // A program that the runtime has misled may have skipped an unmapping, as well as a mapping.
  bool is_unknowable = !has_returned && present_table_was_misled(table, lost);

  // The addresses will be used for something else. Only a stale mapping still bears on that.
  SPANS_EACH(struct explained_range, range, &table->explained, lost) {
    if (!explained_by(range, FACT_STALE)) present_table_forget_explained(table, range);
  }

  present_table_forget_shutdown(table, lost);

  SPANS_EACH(struct mapping, mapping, &table->live, lost) {
    // A section that runs into this allocation from another is out of bounds, and its own memory is still
    // there.
    if (host_loss_is_whole_allocation(loss) && mapping->span.start < lost.start) continue;
    // A return is noticed late. By then another thread may have mapped a newer frame's variable there.
    if (has_returned && mapping->thread != loss->thread) continue;
    if (is_unknowable)
      fact_about(process, FACT_UNKNOWABLE_PRESENCE, mapping, 0);
    else if (!mapping->is_descriptor)
      report_stale(process, table, mapping, loss);
    drop(table, mapping, NULL);
  }
}

void mappings_lose_host_memory(struct process *process, const struct host_loss *loss) {
  sections_check(process, loss);
  RANGEMAP_EACH (entry, &process->mappings.tables) lose_host_memory(process, entry.value, loss);
}

void mappings_host_free(struct process *process, const struct action *action) {
  const struct event *event = action->event;
  if (event->host_free.how >= HOST_FREE_LIMIT) return;
  struct host_loss loss = {.stack = action->stack,
                           .start = event->host_free.address,
                           .bytes = event->host_free.bytes,
                           .how = (enum host_free)event->host_free.how,
                           .frame = event->host_free.frame,
                           .thread = event->thread,
                           .reaches_top = event->head.flags & EVENT_TO_FRAME_TOP};
  mappings_lose_host_memory(process, &loss);
}

// ---- What is still mapped at the end

// A program may exit from inside a region, and what only that region maps is no leak. OpenACC counts a
// region's references apart, whereas OpenMP has them among the dynamic ones.
static bool is_held_only_by_regions(const struct mapping *mapping) {
  bool region_counts_as_dynamic = (mapping->mode & MAPPING_SCOPED) && !(mapping->mode & MAPPING_STRUCTURED);
  uint64_t references_of_regions = region_counts_as_dynamic;
  return !mapping->presence.associated && mapping->presence.dynamic <= references_of_regions;
}

// Makes facts of the table's mappings, and empties it. `shutdown` is NULL at the end of the process.
static void report_held(struct process *process, struct present_table *table, const struct stack *shutdown) {
  bool had_its_chance = shutdown || history_ended_normally(process->outcome);
  RANGEMAP_EACH (entry, &table->live) {
    const struct mapping *mapping = entry.value;
    if (mapping->is_descriptor || is_held_only_by_regions(mapping)) continue;
    if (had_its_chance) copyouts_note_end(process, mapping);
    enum fact_kind kind = FACT_HELD_AT_DEATH;
    if (had_its_chance)
      kind = process_module_at(process, mapping->span.start) ? FACT_LEAKED_STATIC : FACT_LEAKED;
    struct fact *fact = fact_about(process, kind, mapping, mapping->holding.standing);
    if (shutdown) fact_remark(fact, ROLE_CONTEXT_ENDED, shutdown, span_bytes(mapping->span));
  }
  present_table_clear(table);
}

// acc_shutdown ends every device of a type.
void mappings_shut_down(struct process *process, const struct action *action) {
  resources_end_context(process, action->stack, action->event->shutdown.device, true);
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    resources_end_context(process, action->stack, entry.key, true);
    present_table_note_shutdown(entry.value, action->stack);
    report_held(process, entry.value, action->stack);
  }
}

void mappings_finish(struct process *process) {
  RANGEMAP_EACH (entry, &process->mappings.tables) {
    struct present_table *table = entry.value;
    report_held(process, table, NULL);
    rangemap_free(&table->shut_down, free);
  }
  rangemap_free(&process->mappings.sections, free);
  rangemap_free(&process->mappings.tables, free);
  rangemap_free(&process->mappings.declared, free);
  free(process->mappings.uses.items);
}
