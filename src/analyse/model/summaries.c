#include "analyse/model/summaries.h"

#include "analyse/model/process.h"

#include <string.h>

static const char *kept(struct process *process, const char *text) {
  return *text ? table_text(&process->history->code.texts, text) : NULL;
}

static struct call_kind *call_numbered(const struct process *process, uint64_t id) {
  return id < process->calls.count ? process->calls.items[id].kind : NULL;
}

static struct fact *latest_fact(const struct process *process) {
  const struct facts *facts = &process->outcome->facts;
  return facts->all.count ? facts->all.items[facts->all.count - 1] : NULL;
}

bool summaries_learn_totals(struct process *process, const struct description *description) {
  struct process_history *outcome = process->outcome;
  const uint64_t *numbers = description->numbers;
  outcome->is_summary = true;
  outcome->events = numbers[0];
  outcome->used_gpu = numbers[1];
  outcome->hears_reports = numbers[2];
  outcome->startup.last_work = numbers[3];
  outcome->startup.release = (unsigned)numbers[4];
  return true;
}

// The first string says what is counted. A count of a later version's is skipped.
bool summaries_learn_amount(struct process *process, const struct description *description) {
  struct process_history *outcome = process->outcome;
  const uint64_t *numbers = description->numbers;
  const char *name = description->strings[0];
  for (const struct tally_field *field = tally_fields; field->name; field++)
    if (!strcmp(name, field->name)) *tally_count(&outcome->tally, field) = numbers[0];
  if (description->number_count < 2) return true;
  if (!strcmp(name, "call") && call_numbered(process, numbers[0]))
    call_numbered(process, numbers[0])->calls += numbers[1];
  if (!strcmp(name, "outside")) outcome->peak.outside = numbers[0], outcome->last.outside = numbers[1];
  unsigned pool = pool_of(handle_type_named(name));
  if (pool == NO_POOL || description->number_count < 4) return true;
  outcome->pools |= 1u << pool;
  outcome->peak.in_use[pool] = numbers[0], outcome->last.in_use[pool] = numbers[1];
  outcome->peak.reserved[pool] = numbers[2], outcome->last.reserved[pool] = numbers[3];
  return true;
}

bool summaries_learn_use(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct stack *stack = rangemap_get(&process->stacks, numbers[0]);
  const struct stack *outer = rangemap_get(&process->stacks, numbers[1]);
  if (!stack || (outer && outer->depth > stack->depth)) return false;
  if (outer) stack->outer = outer;
  if (call_numbered(process, numbers[2]))
    *history_use(process->history, stack) = (struct stack_use){
        call_numbered(process, numbers[2]), (uint8_t)numbers[3], numbers[4], numbers[5], numbers[6]};
  else if (numbers[3] == EVENT_HOST_FREE && !history_find_use(process->history, stack))
    history_use(process->history, stack)->event = EVENT_HOST_FREE;
  return true;
}

// The checks rely on what each kind of fact has.
static bool is_whole(const struct fact_key *key, bool has_kernel) {
  if (!key->stack || (key->kind == FACT_IN_KERNEL) != has_kernel) return false;
  if (key->kind == FACT_IN_KERNEL) return key->variant && key->variant < FAULT_KIND_LIMIT;
  if (key->kind == FACT_STALE && key->variant >= HOST_FREE_LIMIT) return false;
  bool may_lack_type = key->kind == FACT_FAILED || key->kind == FACT_ENDED_IN_CALL;
  return key->kind == FACT_SETBACK || (key->call && (key->type || may_lack_type));
}

bool summaries_learn_fact(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  const char *const *strings = description->strings;
  struct fact_key key = {process_stack(process, numbers[0]),
                         call_numbered(process, numbers[1]),
                         handle_type_named(strings[1]),
                         fact_kind_named(strings[0]),
                         (uint16_t)numbers[2],
                         (uint8_t)numbers[3],
                         .variant = (uint8_t)numbers[4]};
  bool has_kernel = description->number_count >= SUMMARY_FACT + FAULT_LEAST_NUMBERS;
  if (key.kind == FACT_KIND_COUNT || !is_whole(&key, has_kernel) || !numbers[5]) return false;
  struct fact *fact = facts_add(&process->outcome->facts, key, numbers[6]);
  fact->count += numbers[5] - 1;
  fact->recovered = numbers[7];
  fact->parent = rangemap_get(&process->stacks, numbers[8]);
  memcpy(fact->numbers, numbers + 9, sizeof fact->numbers);
  fact->name = kept(process, strings[2]);
  if (!has_kernel && description->number_count >= SUMMARY_FACT + sizeof fact->overlap / RECORD_WORD)
    memcpy(&fact->overlap, numbers + SUMMARY_FACT, sizeof fact->overlap);
  if (!has_kernel || fact->in_kernel) return true;
  struct table *texts = &process->history->code.texts;
  fact->in_kernel = NEW(struct in_kernel);
  *fact->in_kernel =
      (struct in_kernel){.kernel = table_text(texts, strings[3]), .variable = table_text(texts, strings[4])};
  fact->in_kernel->fault = kernel_fault_of(numbers + SUMMARY_FACT, description->number_count - SUMMARY_FACT);
  fact->in_kernel->fault.kind = key.variant;
  return true;
}

bool summaries_learn_remark(struct process *process, const struct description *description) {
  struct remark remark = {role_named(description->strings[0]),
                          process_stack(process, description->numbers[0]), description->numbers[1],
                          description->numbers[2]};
  if (!latest_fact(process) || !remark.stack || !remark.count) return false;
  if (remark.role < ROLE_COUNT) remarks_add(&latest_fact(process)->remarks, remark);
  return true;
}

bool summaries_learn_variable(struct process *process, const struct description *description) {
  struct code *code = &process->history->code;
  const char *const *strings = description->strings;
  if (!latest_fact(process)) return false;
  struct variable variable = {kept(process, strings[0]), NULL};
  if (!variable.name)
    variable.symbol = code_variable(code, code_module(code, strings[1], strings[2]), description->numbers[0],
                                    description->numbers[1]);
  fact_name(latest_fact(process), variable);
  return true;
}

bool summaries_learn_setback(struct process *process, const struct description *description) {
  const uint64_t *numbers = description->numbers;
  struct fact *fact = latest_fact(process);
  struct startup *startup = &process->outcome->startup;
  const struct loaded_module *asker = process_module_at(process, numbers[4]),
                             *driver = process_module_at(process, numbers[5]);
  const char *symbol = kept(process, description->strings[0]);
  bool needs_symbol = numbers[0] == SETBACK_SYMBOL || numbers[0] == SETBACK_LAST_SYMBOL;
  if (!fact || fact->key.kind != FACT_SETBACK || numbers[0] > SETBACK_CUFILE_FALLS_BACK ||
      (needs_symbol && !symbol))
    return false;
  *LIST_ADD(startup->setbacks) = (struct setback){(enum setback_kind)numbers[0],
                                                  fact,
                                                  symbol,
                                                  asker ? asker->module : NULL,
                                                  driver ? driver->module : NULL,
                                                  (uint16_t)numbers[1],
                                                  numbers[2],
                                                  numbers[3]};
  return true;
}
