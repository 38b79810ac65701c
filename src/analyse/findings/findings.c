#include "analyse/findings/findings.h"

#include "analyse/findings/ranks.h"
#include "base/invariant.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool finding_counts(const struct finding *finding, struct failing failing) {
  if (finding->change == CHANGE_UNCHANGED) return false;
  if (failing.severities & severity_bit(finding->severity)) return true;
  // Naming a kind does not make its notes count, unless the kind has nothing but notes.
  if (finding->severity == SEVERITY_NOTE && !kind_has(finding->kind, IS_ALWAYS_NOTE)) return false;
  if (finding_grows(finding) && (failing.kinds & kind_bit(KIND_GROWTH))) return true;
  return failing.kinds & kind_bit(finding->kind);
}

// Facts with the same key make one finding. It is hashed as bytes, so it must have no padding.
struct finding_key {
  struct line_key line;
  const struct owner *keeper;
  uint32_t kind, severity;
  char resource[32];
};

static struct finding_key key_of(enum kind kind, enum severity severity, const struct handle_type *type,
                                 const struct site *site) {
  struct finding_key key = {.line = site_line_key(site), .kind = kind, .severity = severity};
  if (kind_has(kind, IS_PER_KEEPER)) key.keeper = site->keeper;
  if (type) memcpy(key.resource, type->resource, strnlen(type->resource, sizeof key.resource));
  return key;
}

struct finding *findings_find(const struct findings *findings, enum kind kind, enum severity severity,
                              const struct handle_type *type, const struct stack *stack) {
  struct finding_key key = key_of(kind, severity, type, sites_of(&findings->sites, stack));
  struct finding *finding = table_get(&findings->by_line, &key, sizeof key);
  if (finding) return finding;
  return table_get(&findings->redirected, &key, sizeof key);
}

void findings_redirect(struct findings *findings, struct finding *finding, const struct handle_type *type,
                       const struct stack *stack) {
  struct finding_key key = key_of(finding->kind, finding->severity, type, sites_of(&findings->sites, stack));
  void **slot = table_slot(&findings->redirected, &key, sizeof key);
  *slot = finding;
}

struct finding *findings_fatal(const struct findings *findings, const struct process_history *process) {
  uintptr_t key = (uintptr_t)process;
  return table_get(&findings->fatal_by_process, &key, sizeof key);
}

void findings_set_fatal(struct findings *findings, const struct process_history *process,
                        struct finding *finding) {
  uintptr_t key = (uintptr_t)process;
  *table_slot(&findings->fatal_by_process, &key, sizeof key) = finding;
}

// Two stacks are one call path if their user frames are the same source lines.
static void add_path(struct finding *finding, const struct site *site, const struct fact *fact) {
  struct line_key *lines = memory_zeroed((site->user.count + 1) * sizeof *lines);
  for (size_t i = 0; i < site->user.count; i++) lines[i] = frame_line_key(site->user.items[i]);
  size_t number = table_number(&finding->numbers.paths, lines, site->user.count * sizeof *lines);
  free(lines);
  if (number == finding->paths.count) LIST_ADD(finding->paths)->site = site;
  finding->paths.items[number].count += fact->count;
  finding->paths.items[number].bytes += fact->bytes;
}

void finding_add_variable(struct finding *finding, const char *name) {
  if (!name) return;
  size_t number =
      table_number(&finding->numbers.variables, &name, sizeof name); // equal names share a pointer
  if (number == finding->variables.count) *LIST_ADD(finding->variables) = name;
}

// The location of a returned frame is the function that owned the variable, wherever the mapping was made.
static const struct frame *returned_frame(const struct stack *stack, const struct fact *fact) {
  if (fact->details.mapping.returned_frame >= stack->depth) return NULL;
  const struct address *address = stack->addresses[fact->details.mapping.returned_frame];
  return &address->frames.items[address->frames.count - 1];
}

// Adds a remark to the finding's related entry for that line and role, which is made if it is new.
static void relate_at(struct finding *finding, const struct site *site, const struct frame *location,
                      struct remark remark) {
  struct {
    struct line_key line;
    uint64_t role;
  } key = {site_line_key(site), remark.role};
  size_t number = table_number(&finding->numbers.related, &key, sizeof key);
  if (number == finding->related.count)
    *LIST_ADD(finding->related) = (struct related){.role = remark.role, .site = site, .location = location};
  finding->related.items[number].count += remark.count;
  finding->related.items[number].bytes += remark.bytes;
}

void findings_relate(const struct findings *findings, struct finding *finding, struct remark remark) {
  const struct site *site = sites_of(&findings->sites, remark.stack);
  bool is_launch = remark.role == ROLE_LAUNCHED || remark.role == ROLE_MAYBE_LAUNCHED;
  relate_at(finding, site, is_launch ? site_location_or_script(site) : site_location(site), remark);
}

void findings_attach(const struct findings *findings, struct finding *finding, const struct fact *fact) {
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  if (!finding->fact) {
    finding->fact = fact;
    finding->process = findings->process;
    if (fact->key.type) finding->resource = fact->key.type->resource;
    finding->location = site_location(site);
  }
  finding->count += fact->count;
  finding->bytes += fact->bytes;
  add_path(finding, site, fact);
  if (findings->process && findings->process->rank.count)
    ranks_count_occurrences(finding, findings->process->rank, fact);
  LIST_EACH (variable, fact->variables)
    finding_add_variable(finding, site_variable_name(site, variable, findings->history->sources));
  LIST_EACH (remark, fact->remarks)
    if (remark->role != ROLE_RETURNED)
      findings_relate(findings, finding, *remark);
    else if (finding->kind == KIND_STALE_MAPPING)
      relate_at(finding, sites_of(&findings->sites, remark->stack), returned_frame(remark->stack, fact),
                *remark);
}

// Returns the finding in a table's slot, after making one if the slot is empty.
static struct finding *finding_in(struct findings *findings, void **slot, enum kind kind,
                                  enum severity severity) {
  if (*slot) return *slot;
  ASSERT(severity == SEVERITY_NOTE || !kind_has(kind, IS_ALWAYS_NOTE));
  struct finding *finding = NEW(struct finding);
  *finding = (struct finding){.kind = kind, .severity = severity, .order = findings->all.count};
  *LIST_ADD(findings->all) = finding;
  *slot = finding;
  return finding;
}

struct finding *findings_add(struct findings *findings, enum kind kind, enum severity severity,
                             const struct fact *fact, void (*explain)(struct finding *)) {
  struct finding_key key =
      key_of(kind, severity, fact->key.type, sites_of(&findings->sites, fact->key.stack));
  struct finding *finding =
      finding_in(findings, table_slot(&findings->by_line, &key, sizeof key), kind, severity);
  if (!finding->explain) finding->explain = explain;
  findings_attach(findings, finding, fact);
  return finding;
}

struct finding *findings_add_cause(struct findings *findings, enum kind kind, enum severity severity,
                                   char *identity) {
  struct finding *finding =
      finding_in(findings, table_slot(&findings->by_cause, identity, strlen(identity)), kind, severity);
  if (severity_is_worse(severity, finding->severity)) finding->severity = severity;
  free(identity);
  return finding;
}

const struct related *finding_related(const struct finding *finding, enum role role) {
  LIST_EACH (related, finding->related)
    if (related->role == role) return related;
  return NULL;
}

struct unchecked *findings_add_unchecked(struct findings *findings, char *what, char *why) {
  char *key = text_format("%s\n%s", what, why);
  size_t number = table_number(&findings->unchecked_numbers, key, strlen(key));
  free(key);
  if (number == findings->unchecked.count) {
    *LIST_ADD(findings->unchecked) = (struct unchecked){.what = what, .why = why};
  } else {
    free(what);
    free(why);
  }
  return &findings->unchecked.items[number];
}

void findings_add_shortfall(struct findings *findings, enum shortfall shortfall, char *what, char *why) {
  struct unchecked *entry = findings_add_unchecked(findings, what, why);
  if (shortfall != SHORTFALL_NONE) entry->shortfall = shortfall;
  findings->shortfalls |= shortfall_bit(shortfall);
}

void findings_excuse(struct findings *findings, enum shortfall shortfall) {
  findings->shortfalls &= ~shortfall_bit(shortfall);
  LIST_EACH (entry, findings->unchecked)
    if (entry->shortfall == shortfall) entry->shortfall = SHORTFALL_NONE;
}

void findings_observe(struct findings *findings, const char *subject, const char *name, char *text) {
  *LIST_ADD(findings->observed) = (struct observation){text_copy(subject), name, text};
}

// Findings are ordered by severity, then by how fast they grow, then as their kinds' rows are in kinds.def,
// and then by size.
static int worst_first(const void *left, const void *right) {
  const struct finding *a = *(struct finding *const *)left;
  const struct finding *b = *(struct finding *const *)right;
  if (a->severity != b->severity) return severity_is_worse(a->severity, b->severity) ? -1 : 1;
  if (finding_grows(a) != finding_grows(b)) return order_descending(finding_grows(a), finding_grows(b));
  if (a->rate.bytes != b->rate.bytes) return a->rate.bytes > b->rate.bytes ? -1 : 1;
  if (a->rate.count != b->rate.count) return a->rate.count > b->rate.count ? -1 : 1;
  if (a->kind != b->kind) return order_ascending(a->kind, b->kind);
  if (a->bytes != b->bytes) return order_descending(a->bytes, b->bytes);
  if (a->count != b->count) return order_descending(a->count, b->count);
  return order_ascending(a->order, b->order);
}

static int commonest_first(const void *left, const void *right) {
  const struct call_path *a = left;
  const struct call_path *b = right;
  if (a->count != b->count) return order_descending(a->count, b->count);
  return order_ascending(a->site->stack->number, b->site->stack->number);
}

// Roles are shown in the order of their rows in roles.def.
static int by_role_then_size(const void *left, const void *right) {
  const struct related *a = left;
  const struct related *b = right;
  if (a->role != b->role) return order_ascending(a->role, b->role);
  if (a->bytes != b->bytes) return order_descending(a->bytes, b->bytes);
  return order_ascending(a->site->stack->number, b->site->stack->number);
}

// Puts a finding's lists in order and writes its words, now that its totals are known.
static void conclude(struct finding *finding) {
  ASSERT(!finding->fact == !finding->paths.count);
  LIST_SORT(finding->paths, commonest_first);
  LIST_SORT(finding->related, by_role_then_size);
  if (finding->explain)
    finding->explain(finding);
  else
    finding->hint = advice_hint(&finding->advice);
  ASSERT(finding->message);
  if (!finding->count) finding->count = 1;
  const char *separator = ": ";
  LIST_EACH (name, finding->variables) {
    if (finding->names_its_variable && finding->variables.count == 1) break;
    text_append(&finding->message, "%s%s", separator, *name);
    separator = ", ";
  }
}

void findings_conclude(struct findings *findings) {
  LIST_EACH (finding, findings->all) conclude(*finding);
  ranks_conclude(findings);
  if (!findings->saw_activity) findings->shortfalls |= shortfall_bit(SHORTFALL_NO_ACTIVITY);
  LIST_SORT(findings->all, worst_first);
  table_free(&findings->by_line, NULL);
  table_free(&findings->redirected, NULL);
  table_free(&findings->fatal_by_process, NULL);
  table_free(&findings->by_cause, NULL);
}

size_t findings_count(const struct findings *findings, enum severity severity) {
  size_t count = 0;
  LIST_EACH (finding, findings->all)
    if ((*finding)->severity == severity) count++;
  return count;
}

bool findings_are_complete(const struct findings *findings) {
  return !(findings->shortfalls &
           (shortfall_bit(SHORTFALL_CUT_SHORT) | shortfall_bit(SHORTFALL_EVENTS_LOST)));
}

void finding_free(struct finding *finding) {
  free(finding->message);
  free(finding->hint);
  free(finding->where);
  free(finding->ranks.items);
  table_free(&finding->numbers.paths, NULL);
  table_free(&finding->numbers.related, NULL);
  table_free(&finding->numbers.variables, NULL);
  free(finding->paths.items);
  free(finding->related.items);
  free(finding->variables.items);
  advice_free(&finding->advice);
  free(finding);
}

void findings_free(struct findings *findings) {
  LIST_EACH (finding, findings->all) finding_free(*finding);
  LIST_EACH (finding, findings->suppressed) finding_free(*finding);
  free(findings->suppressed.items);
  table_free(&findings->unchecked_numbers, NULL);
  LIST_EACH (entry, findings->unchecked) {
    free(entry->what);
    free(entry->why);
  }
  LIST_EACH (observation, findings->observed) {
    free(observation->subject);
    free(observation->text);
  }
  free(findings->observed.items);
  free(findings->summary);
  words_free(&findings->outliers);
  table_free(&findings->by_cause, NULL);
  free(findings->all.items);
  free(findings->unchecked.items);
  facts_free(&findings->inferred);
  sites_free(&findings->sites);
}
