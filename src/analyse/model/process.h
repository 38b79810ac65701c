// The state of a process that is being replayed. Private to the model.
#pragma once

#include "analyse/model/cufile.h"
#include "analyse/model/failures.h"
#include "analyse/model/graphs.h"
#include "analyse/model/history.h"
#include "analyse/model/mappings.h"
#include "analyse/model/resources.h"
#include "base/rangemap.h"

// An event, with its numbers looked up.
struct step {
  const struct event *event;
  struct call_kind *call;    // NULL for a host free or a file's closing
  const struct stack *stack; // never NULL, but it may have no frames
};

struct loaded_module {
  uint64_t end, bias;
  struct module *module;
};

struct process {
  struct history *history;
  struct process_history *outcome;
  bool inherits; // it was forked from a process that had resources, which its recording does not show
  bool damaged, ended;
  bool shares_memory; // its source turned out to require unified shared memory
  LIST(struct process_call {
    struct call_kind *kind;
    uint64_t count;
  })
  calls;                  // by the recording's numbers
  struct rangemap stacks; // likewise
  struct {
    uint32_t id;
    const struct stack *stack;
  } recent_stacks[256];
  const struct stack *no_stack;
  struct rangemap modules, names, places, script_frames;
  const struct stack *latest_place; // of the kernel checker's
  struct fact_key unreturned;       // the last call that did not return
  struct resources resources;
  struct graphs graphs;
  struct failures failures;
  struct mappings mappings;
  struct holdings holdings;
  struct costs costs;
  struct scopes scopes;
  struct cufile cufile;
  struct startup_watch startup;
};

// NULL if the recording has not described it.
static inline const struct stack *process_stack(const struct process *process, uint64_t id) {
  return id ? rangemap_get(&process->stacks, id) : process->no_stack;
}

static inline void process_note_time(struct process *process, uint64_t time) {
  if (time > process->outcome->last_time) process->outcome->facts.time = process->outcome->last_time = time;
}

static inline void process_count_launches(struct process *process, uint64_t count) {
  process->outcome->tally.launches += count;
  process->holdings.work[CLOCK_LAUNCHES] += count;
}

// Adds an occurrence of a fact about this step's call.
static inline struct fact *process_fact(struct process *process, enum fact_kind kind, const struct step *step,
                                        const struct handle_type *type, uint64_t bytes) {
  const struct record_head *head = &step->event->head;
  uint8_t flags = head->flags & (EVENT_NESTED | EVENT_PROBING);
  return facts_add(&process->outcome->facts,
                   (struct fact_key){step->stack, step->call, type, kind, head->result, .flags = flags},
                   bytes);
}

// The module that holds this address in the process, or NULL.
static inline const struct loaded_module *process_module_at(const struct process *process, uint64_t address) {
  const struct loaded_module *loaded = rangemap_at_or_below(&process->modules, address).value;
  return loaded && address < loaded->end ? loaded : NULL;
}
