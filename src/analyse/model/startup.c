#include "analyse/model/startup.h"

#include "analyse/model/process.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PROBLEMS = 200, MOST_SUSPECTED = 256 };
_Static_assert(MOST_PROBLEMS <= UINT8_MAX, "the variant of a fact holds its index");

// What the toolkit's stub of libcuda returns from every function.
enum { STUB_STATUS = 34 };

bool module_is_driver(const struct module *module) {
  return text_starts_with(text_file_name(module->path), "libcuda.so");
}

static const struct module *calling_module(const struct process *process, uint64_t return_address) {
  return process_module_holding(process, return_address - 1);
}

// Adds an occurrence, and gives its fact; or NULL if there are too many different ones. `call` may be NULL.
static struct fact *add_problem(struct process *process, struct startup_problem problem,
                                const struct stack *stack, const struct call_kind *call) {
  struct startup *startup = &process->outcome->startup;
  struct startup_problem *entry = NULL;
  LIST_EACH (earlier, startup->problems) {
    bool is_alike = earlier->kind == problem.kind && earlier->symbol == problem.symbol &&
                    earlier->status == problem.status;
    if (is_alike && earlier->fact->key.stack == stack && earlier->fact->key.call == call) entry = earlier;
  }
  if (!entry) {
    if (startup->problems.count >= MOST_PROBLEMS) return NULL;
    entry = LIST_ADD(startup->problems);
  }
  struct fact_key key = {.stack = stack,
                         .call = call,
                         .kind = FACT_STARTUP_PROBLEM,
                         .variant = (uint8_t)(entry - startup->problems.items)};
  *entry = problem;
  entry->fact = facts_add(&process->outcome->facts, key, 0);
  return entry->fact;
}

// ---- Look-ups of functions

static void add_lookup(struct history *history, struct lookup lookup) {
  uintptr_t key[] = {(uintptr_t)lookup.symbol, (uintptr_t)lookup.asker, lookup.found};
  bool is_new = table_number(&history->lookups_seen, key, sizeof key) == history->lookups.count;
  if (is_new) *LIST_ADD(history->lookups) = lookup;
}

// Having found cuMemAlloc, a caller can do without cuMemAlloc_v2, and the other way round.
static bool are_forms_of_one_function(const char *a, const char *b) {
  size_t length = strcspn(a, "_");
  return length == strcspn(b, "_") && !strncmp(a, b, length);
}

// Forgets the failed look-ups that did no harm: the process has done work since, or has now found another
// form of the function. `found` may be NULL.
static void forget_harmless_misses(struct process *process, const char *found) {
  struct startup_watch *watch = &process->startup;
  size_t kept = 0;
  LIST_EACH (miss, watch->misses) {
    bool has_worked_since = miss->problem.at < process->outcome->startup.last_work;
    bool has_other_form = found && are_forms_of_one_function(found, miss->problem.symbol);
    if (!has_worked_since && !has_other_form) watch->misses.items[kept++] = *miss;
  }
  watch->misses.count = kept;
}

bool startup_learn_lookup(struct process *process, const struct lookup_description *described) {
  struct startup_watch *watch = &process->startup;
  const struct stack *stack = process_stack(process, described->stack);
  if (!stack) return false;
  uint64_t flags = described->flags;
  struct lookup lookup = {.symbol = process_keep_text(process, described->symbol),
                          .asker = calling_module(process, described->return_address),
                          .found = flags & LOOKUP_FOUND};
  add_lookup(process->history, lookup);
  forget_harmless_misses(process, lookup.found ? lookup.symbol : NULL);
  watch->last_miss_stopped_library =
      !lookup.found && (flags & LOOKUP_IN_LIBRARY) && !(flags & LOOKUP_BY_DRIVER);
  if (lookup.found) return true;

  if (watch->misses.count == MOST_SUSPECTED) watch->misses.count--; // the latest matters most
  struct startup_problem problem = {.kind = PROBLEM_LAST_SYMBOL,
                                    .symbol = lookup.symbol,
                                    .asker = lookup.asker,
                                    .is_hidden = flags & LOOKUP_HIDDEN,
                                    .at = process->outcome->events};
  *LIST_ADD(watch->misses) = (struct suspected_problem){problem, stack};
  return true;
}

// ---- Starting the driver

static void forget_queries(struct startup_watch *watch, const struct module *asker) {
  size_t kept = 0;
  LIST_EACH (query, watch->queries)
    if (query->problem.asker != asker) watch->queries.items[kept++] = *query;
  watch->queries.count = kept;
}

static void learn_init(struct process *process, struct startup_problem problem, const struct stack *stack) {
  struct startup_watch *watch = &process->startup;
  forget_queries(watch, problem.asker);
  watch->misses.count = 0;
  if (problem.status) {
    problem.kind = PROBLEM_INIT;
    watch->cause = add_problem(process, problem, stack, NULL);
    watch->cause_runtime = NULL;
    return;
  }
  if (!watch->cause_runtime) watch->cause = NULL;
  watch->has_started = true;
}

// A module that asks for the version, and does not go on to start the driver, may have found it too old.
static void learn_version(struct process *process, struct startup_problem problem, const struct stack *stack,
                          uint64_t release) {
  struct startup_watch *watch = &process->startup;
  process->outcome->startup.release = (unsigned)release;
  forget_queries(watch, problem.asker);
  problem.kind = PROBLEM_NEVER_INIT;
  if (watch->queries.count < MOST_SUSPECTED)
    *LIST_ADD(watch->queries) = (struct suspected_problem){problem, stack};
}

bool startup_learn_step(struct process *process, const struct start_description *start) {
  struct startup_watch *watch = &process->startup;
  const struct stack *stack = process_stack(process, start->stack);
  if (!stack) return false;
  struct startup_problem problem = {.asker = calling_module(process, start->return_address),
                                    .driver = process_module_holding(process, start->function),
                                    .status = (uint16_t)start->status,
                                    .at = process->outcome->events};
  watch->last_miss_stopped_library = false;
  switch (start->step) {
  case START_OPEN: watch->last_open = stack; break;
  case START_INIT: learn_init(process, problem, stack); break;
  case START_VERSION:
    // With the stub, a runtime gives up before it gets to cuInit.
    if (problem.status == STUB_STATUS) learn_init(process, problem, stack);
    if (!problem.status) learn_version(process, problem, stack, start->release);
    break;
  case START_CUFILE_FALLS_BACK:
    add_problem(process, (struct startup_problem){.kind = PROBLEM_CUFILE_FALLS_BACK}, stack, NULL);
    break;
  default: break;
  }
  return true;
}

// ---- Failures that follow

// A library's call has failed just after a look-up inside it did. That is the cause of the library's
// failures.
static bool blame_last_miss(struct process *process, const struct action *action) {
  struct startup_watch *watch = &process->startup;
  struct startup_problem problem = watch->misses.items[watch->misses.count - 1].problem;
  problem.kind = PROBLEM_SYMBOL;
  problem.at = process->outcome->events;
  watch->misses.count = 0;
  watch->last_miss_stopped_library = false;
  watch->cause = add_problem(process, problem, action->stack, action->call);
  watch->cause_runtime = action->call->runtime;
  return watch->cause;
}

bool startup_explains_failure(struct process *process, const struct action *action) {
  struct startup_watch *watch = &process->startup;
  const char *runtime = action->call->runtime;
  if (watch->last_miss_stopped_library && watch->misses.count &&
      !runtime_has(action->call->known_runtime, RUNTIME_IS_CUDA))
    return blame_last_miss(process, action);
  if (!watch->cause) return false;
  bool is_stopped = watch->cause_runtime ? watch->cause_runtime == runtime : !watch->has_started;
  if (!is_stopped) return false;
  if (!(action->event->head.flags & (EVENT_NESTED | EVENT_PROBING)))
    fact_remark(watch->cause, ROLE_FOLLOWED, action->stack, 0);
  return true;
}

void startup_notice_success(struct process *process, const struct action *action) {
  if (process->startup.cause_runtime == action->call->runtime) process->startup.cause = NULL;
}

// ---- The end of the process

// A process should have loaded exactly one driver, if it asked for any.
static void judge_drivers(struct process *process) {
  const struct stack *last_open = process->startup.last_open;
  size_t count = 0;
  const struct module *latest = NULL;
  LIST_EACH (module, process->outcome->startup.modules) {
    if (!module_is_driver(*module)) continue;
    count++;
    latest = *module;
  }
  if (count > 1) {
    const struct stack *stack = last_open ? last_open : process->no_stack;
    add_problem(process, (struct startup_problem){.kind = PROBLEM_TWO_DRIVERS, .driver = latest}, stack,
                NULL);
  } else if (!count && last_open) {
    add_problem(process, (struct startup_problem){.kind = PROBLEM_NO_DRIVER}, last_open, NULL);
  }
}

void startup_finish(struct process *process) {
  struct startup_watch *watch = &process->startup;
  bool is_judged_already = process->outcome->is_summary;
  if (!is_judged_already) judge_drivers(process);
  LIST_EACH (query, watch->queries) add_problem(process, query->problem, query->stack, NULL);
  if (!is_judged_already && history_failed(process->outcome)) {
    forget_harmless_misses(process, NULL);
    LIST_EACH (miss, watch->misses) add_problem(process, miss->problem, miss->stack, NULL);
  }
  free(watch->misses.items);
  free(watch->queries.items);
  *watch = (struct startup_watch){0};
}
