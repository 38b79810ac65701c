#include "analyse/model/startup.h"

#include "analyse/model/process.h"
#include "base/text.h"
#include "format/startup.h"
#include "runtimes/cuda/statuses.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SETBACKS = 200, MOST_SUSPICIONS = 256, STUB_STATUS = 34 };

bool module_is_driver(const struct module *module) {
  return text_starts_with(text_file_name(module->path), "libcuda.so");
}

static const struct module *module_at(const struct process *process, uint64_t address) {
  const struct loaded_module *loaded = process_module_at(process, address);
  return loaded ? loaded->module : NULL;
}

// NULL if there are too many.
static struct fact *add_setback(struct process *process, struct setback setback, const struct stack *stack,
                                const struct call_kind *call) {
  struct startup *startup = &process->outcome->startup;
  struct setback *same = NULL;
  LIST_EACH (earlier, startup->setbacks)
    if (earlier->kind == setback.kind && earlier->symbol == setback.symbol &&
        earlier->status == setback.status && earlier->fact->key.stack == stack &&
        earlier->fact->key.call == call)
      same = earlier;
  if (!same && startup->setbacks.count == MOST_SETBACKS) return NULL;
  if (!same) same = LIST_ADD(startup->setbacks);
  *same = setback;
  struct fact_key key = {stack, call, .kind = FACT_SETBACK,
                         .variant = (uint8_t)(same - startup->setbacks.items)};
  return same->fact = facts_add(&process->outcome->facts, key, 0);
}

static void add_lookup(struct history *history, struct lookup lookup) {
  const void *key[] = {lookup.symbol, lookup.asker, lookup.found ? history : NULL};
  void **slot = table_slot(&history->lookups_seen, key, sizeof key);
  if (!*slot) *LIST_ADD(history->lookups) = lookup;
  *slot = history;
}

// Having found cuMemAlloc, a caller can do without cuMemAlloc_v2, and the other way round.
static bool are_forms_of_one_function(const char *a, const char *b) {
  size_t length = strcspn(a, "_");
  return length == strcspn(b, "_") && !strncmp(a, b, length);
}

static void forget_misses(struct startup_watch *watch, const char *found, uint64_t last_work) {
  size_t kept = 0;
  LIST_EACH (miss, watch->misses)
    if (miss->setback.at >= last_work && !(found && are_forms_of_one_function(found, miss->setback.symbol)))
      watch->misses.items[kept++] = *miss;
  watch->misses.count = kept;
}

bool startup_learn_lookup(struct process *process, const struct description *description) {
  struct startup_watch *watch = &process->startup;
  uint64_t flags = description->numbers[0];
  struct lookup lookup = {table_text(&process->history->code.texts, description->strings[0]),
                          module_at(process, description->numbers[1] - 1), flags & LOOKUP_FOUND};
  const struct stack *stack = process_stack(process, description->numbers[2]);
  if (!stack) return false;
  add_lookup(process->history, lookup);
  forget_misses(watch, lookup.found ? lookup.symbol : NULL, process->outcome->startup.last_work);
  watch->last_miss_stopped_library =
      !lookup.found && (flags & LOOKUP_IN_LIBRARY) && !(flags & LOOKUP_BY_DRIVER);
  if (lookup.found) return true;
  if (watch->misses.count == MOST_SUSPICIONS) watch->misses.count--;
  *LIST_ADD(watch->misses) =
      (struct suspicion){{SETBACK_LAST_SYMBOL, .symbol = lookup.symbol, .asker = lookup.asker,
                          .is_hidden = flags & LOOKUP_HIDDEN, .at = process->outcome->events},
                         stack};
  return true;
}

static void forget_queries(struct startup_watch *watch, const struct module *asker) {
  size_t kept = 0;
  LIST_EACH (query, watch->queries)
    if (query->setback.asker != asker) watch->queries.items[kept++] = *query;
  watch->queries.count = kept;
}

static void learn_init(struct process *process, struct setback setback, const struct stack *stack) {
  struct startup_watch *watch = &process->startup;
  forget_queries(watch, setback.asker);
  watch->misses.count = 0;
  setback.kind = SETBACK_INIT;
  if (setback.status) {
    watch->cause = add_setback(process, setback, stack, NULL);
    watch->cause_runtime = NULL;
    return;
  }
  if (!watch->cause_runtime) watch->cause = NULL;
  watch->has_started = true;
}

bool startup_learn_step(struct process *process, const struct description *description) {
  struct startup_watch *watch = &process->startup;
  const uint64_t *numbers = description->numbers;
  const struct stack *stack = process_stack(process, numbers[5]);
  if (!stack) return false;
  struct setback setback = {.asker = module_at(process, numbers[3] - 1),
                            .driver = module_at(process, numbers[4]),
                            .status = (uint16_t)numbers[1],
                            .at = process->outcome->events};
  watch->last_miss_stopped_library = false;
  if (numbers[0] == START_OPEN) {
    watch->last_open = stack;
  } else if (numbers[0] == START_INIT || (numbers[0] == START_VERSION && setback.status == STUB_STATUS)) {
    learn_init(process, setback, stack);
  } else if (numbers[0] == START_VERSION && !setback.status) {
    process->outcome->startup.release = (unsigned)numbers[2];
    forget_queries(watch, setback.asker);
    setback.kind = SETBACK_NEVER_INIT;
    if (watch->queries.count < MOST_SUSPICIONS)
      *LIST_ADD(watch->queries) = (struct suspicion){setback, stack};
  } else if (numbers[0] == START_CUFILE_FALLS_BACK) {
    add_setback(process, (struct setback){.kind = SETBACK_CUFILE_FALLS_BACK}, stack, NULL);
  }
  return true;
}

bool startup_absorbs(struct process *process, const struct step *step) {
  struct startup_watch *watch = &process->startup;
  const char *runtime = step->call->runtime;
  if (watch->last_miss_stopped_library && watch->misses.count && !text_starts_with(runtime, "CUDA")) {
    struct setback setback = watch->misses.items[watch->misses.count - 1].setback;
    setback.kind = SETBACK_SYMBOL;
    setback.at = process->outcome->events;
    watch->misses.count = 0;
    watch->last_miss_stopped_library = false;
    watch->cause = add_setback(process, setback, step->stack, step->call);
    watch->cause_runtime = runtime;
    return watch->cause;
  }
  if (!watch->cause || (watch->cause_runtime ? watch->cause_runtime != runtime : watch->has_started))
    return false;
  if (!(step->event->head.flags & (EVENT_NESTED | EVENT_PROBING)))
    fact_remark(watch->cause, ROLE_FOLLOWED, step->stack, 0);
  return true;
}

void startup_notice_success(struct process *process, const struct step *step) {
  if (process->startup.cause_runtime == step->call->runtime) process->startup.cause = NULL;
}

void startup_finish(struct process *process) {
  struct startup_watch *watch = &process->startup;
  const struct startup *startup = &process->outcome->startup;
  const struct module *first = NULL, *second = NULL;
  LIST_EACH (module, startup->modules)
    if (module_is_driver(*module)) *(first ? &second : &first) = *module;
  if (process->outcome->is_summary) watch->misses.count = 0;
  if (!process->outcome->is_summary && (second || (watch->last_open && !first)))
    add_setback(process, (struct setback){second ? SETBACK_TWO_DRIVERS : SETBACK_NO_DRIVER, .driver = second},
                watch->last_open ? watch->last_open : process->no_stack, NULL);
  LIST_EACH (query, watch->queries) add_setback(process, query->setback, query->stack, NULL);
  forget_misses(watch, NULL, startup->last_work);
  LIST_EACH (miss, watch->misses)
    if (history_failed(process->outcome)) add_setback(process, miss->setback, miss->stack, NULL);
  free(watch->misses.items);
  free(watch->queries.items);
  *watch = (struct startup_watch){0};
}
