// The state of a process that is being replayed. Private to the model, and to the writer of summaries.
#pragma once

#include "analyse/model/cufile.h"
#include "analyse/model/failures.h"
#include "analyse/model/graphs.h"
#include "analyse/model/history.h"
#include "analyse/model/mappings.h"
#include "analyse/model/order/order.h"
#include "analyse/model/resources.h"
#include "base/rangemap.h"

// An event, with the call and the stack that its numbers stand for.
struct action {
  const struct event *event;
  struct call_kind *call;    // NULL for a host free or a file's closing
  const struct stack *stack; // never NULL, but it may have no frames
};

struct loaded_module {
  uint64_t end, bias;
  struct module *module;
};

struct process_call {
  struct call_kind *kind; // NULL if the recording has not described this number
  uint64_t count;         // of those that succeeded in this process
};

struct recent_stack {
  uint32_t number;
  const struct stack *stack;
};

struct process {
  struct history *history;
  struct process_history *outcome;
  int loss;           // the errno for the record at which the replay had to stop, or 0
  bool ended;         // its end record has come
  bool inherits;      // it was forked from a process that had resources, which its recording does not show
  bool shares_memory; // its source turned out to require unified shared memory

  // What the recording's numbers stand for.
  LIST(struct process_call) calls;
  struct rangemap stacks, names, script_frames;
  struct rangemap modules;                // by start
  struct rangemap call_sites;             // the kernel checker's
  struct recent_stack recent_stacks[256]; // a cache in front of `stacks`
  const struct stack *no_stack;           // the one with no frames

  const struct stack *latest_call_site;
  struct fact_key unreturned; // the last call that did not return

  struct resources resources;
  struct graphs graphs;
  struct order order;
  struct failures failures;
  struct mappings mappings;
  struct holdings holdings;
  struct costs costs;
  struct scopes scopes;
  struct cufile cufile;
  struct startup_watch startup;
};

// Each of these three gives NULL if the recording has not described it.
static inline const struct stack *process_stack(const struct process *process, uint64_t number) {
  return number ? rangemap_get(&process->stacks, number) : process->no_stack;
}

static inline struct call_kind *process_call(const struct process *process, uint64_t number) {
  return number < process->calls.count ? process->calls.items[number].kind : NULL;
}

static inline const struct loaded_module *process_module_at(const struct process *process, uint64_t address) {
  const struct loaded_module *loaded = rangemap_at_or_below(&process->modules, address).value;
  return loaded && address < loaded->end ? loaded : NULL;
}

// The same for a caller that does not need to know where the module was loaded.
static inline const struct module *process_module_holding(const struct process *process, uint64_t address) {
  const struct loaded_module *loaded = process_module_at(process, address);
  return loaded ? loaded->module : NULL;
}

// The global variable at an address, which is named once it has been symbolised. NULL outside all modules.
static inline const struct address *process_global_at(struct process *process, uint64_t address) {
  const struct loaded_module *loaded = process_module_at(process, address);
  if (!loaded) return NULL;
  return code_variable(&process->history->code, loaded->module, address - loaded->bias, 0);
}

// A copy of a record's text that lasts as long as the history. Equal texts give the same pointer.
static inline const char *process_keep_text(struct process *process, const char *text) {
  return table_text(&process->history->code.texts, text);
}

// The same, but NULL for an empty text.
static inline const char *process_keep_optional_text(struct process *process, const char *text) {
  return *text ? process_keep_text(process, text) : NULL;
}

// For a record that names something which only a later version knows. Always false, as for any record at
// which the replay must stop.
static inline bool process_needs_later_version(struct process *process) {
  process->loss = FORMAT_TOO_NEW;
  return false;
}

static inline void process_note_time(struct process *process, uint64_t time) {
  if (time <= process->outcome->last_time) return;
  process->outcome->last_time = time;
  process->outcome->facts.time = time;
}

static inline void process_count_launches(struct process *process, uint64_t count) {
  process->outcome->tally.launches += count;
  process->holdings.work[CLOCK_LAUNCHES] += count;
}

// Adds an occurrence of a fact about this action's call.
static inline struct fact *process_fact(struct process *process, enum fact_kind kind,
                                        const struct action *action, const struct handle_type *type,
                                        uint64_t bytes) {
  const struct record_head *head = &action->event->head;
  struct fact_key key = {.stack = action->stack,
                         .call = action->call,
                         .type = type,
                         .kind = kind,
                         .result = head->result,
                         .flags = head->flags & (EVENT_NESTED | EVENT_PROBING)};
  return facts_add(&process->outcome->facts, key, bytes);
}
