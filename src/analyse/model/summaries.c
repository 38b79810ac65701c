#include "analyse/model/summaries.h"

#include "analyse/model/process.h"

#include <string.h>

static struct fact *latest_fact(const struct process *process) {
  const struct facts *facts = &process->outcome->facts;
  return facts->all.count ? facts->all.items[facts->all.count - 1] : NULL;
}

bool summaries_learn_totals(struct process *process, const struct totals_description *totals) {
  struct process_history *outcome = process->outcome;
  outcome->is_summary = true;
  outcome->events = totals->events;
  outcome->used_gpu = totals->used_gpu;
  outcome->hears_reports = totals->hears_reports;
  outcome->startup.last_work = totals->last_work;
  outcome->startup.release = (unsigned)totals->driver_release;
  return true;
}

// A count that only a later version has is skipped.
bool summaries_learn_count(struct process *process, const struct count_description *counted) {
  for (const struct tally_field *field = tally_fields; field->name; field++)
    if (!strcmp(counted->name, field->name)) *tally_count(&process->outcome->tally, field) = counted->count;
  return true;
}

bool summaries_learn_call_count(struct process *process, const struct call_count_description *counted) {
  struct call_kind *call = process_call(process, counted->call);
  if (call) call->calls += counted->count;
  return true;
}

bool summaries_learn_use(struct process *process, const struct use_description *described) {
  struct stack *stack = rangemap_get(&process->stacks, described->stack);
  const struct stack *outer = rangemap_get(&process->stacks, described->outer_stack);
  if (!stack || (outer && outer->depth > stack->depth)) return false;
  if (outer) stack->outer = outer;

  const struct call_kind *call = process_call(process, described->call);
  if (call)
    *history_use(process->history, stack) = (struct stack_use){.call = call,
                                                               .event = (uint8_t)described->event_type,
                                                               .looked_up = described->was_looked_up,
                                                               .released = described->releases,
                                                               .first_bytes = described->first_bytes};
  else if (described->event_type == EVENT_HOST_FREE && !history_find_use(process->history, stack))
    history_use(process->history, stack)->event = EVENT_HOST_FREE;
  return true;
}

// Whether the key has all that the checks rely on for its kind of fact.
static bool is_whole(const struct fact_key *key) {
  if (!key->stack) return false;
  switch (key->kind) {
  case FACT_IN_KERNEL: return key->variant && key->variant < FAULT_KIND_LIMIT;
  case FACT_STARTUP_PROBLEM: return true;
  case FACT_MISSING_UPDATE:
  case FACT_SUSPECTED_UPDATE:
  case FACT_COPY_NOT_AWAITED:
  case FACT_UNSET_READ:
  case FACT_OUTSIDE_SECTION:
  case FACT_UNMAPPED_TARGET: return key->type;
  case FACT_STREAM_RACE: return key->call && key->variant < RACE_VARIANT_LIMIT;
  case FACT_GRAPH_USES_FREED:
  case FACT_FAILED:
  case FACT_ENDED_IN_CALL: return key->call;
  case FACT_STALE: return key->call && key->type && key->variant < HOST_FREE_LIMIT;
  default: return key->call && key->type;
  }
}

bool summaries_learn_fact(struct process *process, const struct fact_description *described) {
  struct fact_key key = {.stack = process_stack(process, described->stack),
                         .call = process_call(process, described->call),
                         .type = handle_type_named(described->handle_type),
                         .kind = fact_kind_named(described->kind),
                         .result = (uint16_t)described->result,
                         .flags = (uint8_t)described->flags,
                         .variant = (uint8_t)described->variant};
  if (key.kind == FACT_KIND_COUNT) return process_needs_later_version(process);
  if (!is_whole(&key) || !described->count) return false;

  struct fact *fact = facts_add(&process->outcome->facts, key, described->bytes);
  fact->count += described->count - 1;
  fact->recovered = described->recovered;
  fact->parent = rangemap_get(&process->stacks, described->parent_stack);
  fact->details = described->details;
  fact->overlap = described->overlap;
  fact->name = process_keep_optional_text(process, described->scope);
  if (key.kind != FACT_IN_KERNEL || fact->in_kernel) return true;

  fact->in_kernel = NEW(struct in_kernel);
  *fact->in_kernel = (struct in_kernel){.fault = described->fault,
                                        .kernel = process_keep_text(process, described->kernel),
                                        .variable = process_keep_text(process, described->variable)};
  fact->in_kernel->fault.kind = key.variant; // which has been checked
  return true;
}

// A role that only a later version has is skipped.
bool summaries_learn_remark(struct process *process, const struct remark_description *described) {
  struct fact *fact = latest_fact(process);
  struct remark remark = {.role = role_named(described->role),
                          .stack = process_stack(process, described->stack),
                          .count = described->count,
                          .bytes = described->bytes};
  if (!fact || !remark.stack || !remark.count) return false;
  if (remark.role != ROLE_COUNT) remarks_add(&fact->remarks, remark);
  return true;
}

bool summaries_learn_variable(struct process *process, const struct variable_description *described) {
  struct fact *fact = latest_fact(process);
  if (!fact) return false;
  struct variable variable = {.name = process_keep_optional_text(process, described->name),
                              .position = clause_position_from_number(described->position)};
  if (!variable.name && !variable.position.number) {
    struct code *code = &process->history->code;
    struct module *module = code_module(code, described->module_path, described->build_id);
    variable.symbol = code_variable(code, module, described->offset, described->depth);
  }
  fact_name(fact, variable);
  return true;
}

bool summaries_learn_problem(struct process *process, const struct problem_description *described) {
  struct fact *fact = latest_fact(process);
  if (!fact || fact->key.kind != FACT_STARTUP_PROBLEM) return false;
  if (described->kind >= PROBLEM_KIND_COUNT) return process_needs_later_version(process);
  struct startup_problem problem = {.kind = (enum problem_kind)described->kind,
                                    .fact = fact,
                                    .symbol = process_keep_optional_text(process, described->symbol),
                                    .asker = process_module_holding(process, described->address_in_asker),
                                    .driver = process_module_holding(process, described->address_in_driver),
                                    .status = (uint16_t)described->status,
                                    .is_hidden = described->is_hidden,
                                    .at = described->events_before};
  bool needs_symbol = problem.kind == PROBLEM_SYMBOL || problem.kind == PROBLEM_LAST_SYMBOL;
  if (needs_symbol && !problem.symbol) return false;
  *LIST_ADD(process->outcome->startup.problems) = problem;
  return true;
}
