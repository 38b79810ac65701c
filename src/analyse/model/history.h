// All that is kept of a set of recordings once their processes have been replayed: the checks' only input.
#pragma once

#include "analyse/model/costs.h"
#include "analyse/model/facts.h"
#include "analyse/model/movements.h"
#include "analyse/model/scopes.h"
#include "analyse/model/startup.h"
#include "analyse/symbols/sources.h"
#include "format/description.h"
#include "format/event.h"
#include "format/rank.h"

// What was done from one stack, for telling wrappers from other code.
struct stack_use {
  const struct call_kind *call; // NULL if the stack made no recorded call
  uint8_t event;                // an enum record_type
  bool looked_up;               // the function came from cuGetProcAddress
  uint64_t released;            // how much of what it acquired was given back
  uint64_t first_bytes;
};

// How much was checked.
struct tally {
  uint64_t allocations, streams, events, other_handles, mappings, transfers, launches;
  uint64_t checked_launches, pool_blocks, steps, scopes, threads;
  uint64_t machine_code_launches; // of `checked_launches`; the others were checked through their PTX
  uint64_t traced_launches;       // likewise: those whose accesses were sampled for races between streams
  uint64_t mappings_made;         // of `mappings`, which counts clauses, those whose data was not there yet
  uint64_t watched_processes;     // those in which the accesses of compute constructs were seen
  uint64_t presence_queries;      // the program's questions whether data is present
  uint64_t presence_agreements;   // the runtime's answers to them that the model shares
};

// By the names that reports and summaries give them. The last has none.
extern const struct tally_field {
  const char *name;
  size_t offset;
} tally_fields[];
static inline uint64_t *tally_count(const struct tally *tally, const struct tally_field *field) {
  return (uint64_t *)((const char *)tally + field->offset);
}

struct process_history {
  uint64_t pid, events;
  const char *command; // as it was recorded, with any secrets in its arguments; see command_line.h
  const char *host;
  bool is_program; // the process that gputally started, as opposed to its children
  struct rank rank;
  size_t number;      // from 1, in the order in which the processes were met
  uint64_t elapsed;   // nanoseconds from the start of its run to its end, or 0
  uint64_t last_time; // the latest that its recording has, or 0
  bool is_timed, is_profiled;
  bool is_summary; // its facts are given, not found
  enum ending ending;
  int code; // the exit status, the signal, or the errno that lost events
  bool used_gpu, sees_runtime_errors;
  bool has_kernel_gap; // the kernel checker said why it did not look inside something
  bool hears_reports;  // an offload runtime reported its own mappings
  struct facts facts;
  struct movements movements;
  struct startup startup;
  struct tally tally;
  unsigned pools; // a bit for each that was followed
  struct memory_use peak, last;
  struct memory_breakdown *breakdown; // NULL if it held no memory, or if too many others held more
};

// Callbacks that follow timed processes as they are replayed, for writing a trace.
struct watcher {
  void (*on_timing)(void *context, const struct process_history *process, const struct timing *timing,
                    const char *name);
  void (*on_memory)(void *context, const struct process_history *process, const struct memory_use *use);
  void *context;
};

// Something that went unchecked.
struct gap {
  enum gap_reason reason;
  int code;
  const char *what, *why;
  // The gap is a program or library that was not followed, and it has GPU code or could not be examined.
  // False for every other kind of gap.
  bool may_use_gpu;
  const struct stack *launch; // of a GAP_KERNEL; NULL if the recording does not have it
};

struct history {
  struct code code;
  struct table calls_by_name;
  LIST(struct call_kind *) calls;
  LIST(struct stack_use) uses; // by stack number; it may be shorter than the list of stacks
  LIST(struct process_history *) processes;
  LIST(struct gap) gaps;
  struct table gap_numbers;    // their indexes in that list
  LIST(struct lookup) lookups; // no two alike
  struct table lookups_seen;
  struct tally tally; // of the processes that have been judged
  // Answers a process that waits for a scope's findings. NULL unless the processes are live.
  void (*answer)(struct history *history, const struct question *question, void *context);
  void *answer_context;
  const struct watcher *watcher; // may be NULL
  struct costs costs;
  struct sources *sources;                       // NULL until there is a process
  LIST(struct process_history *) with_breakdown; // those that have a breakdown, the highest peak first
  size_t processes_begun;
  bool checks_kernels;  // some process was run with --kernels
  bool pretends_device; // or with --pretend-device
};

// NULL if the type is not one that this version knows.
struct call_kind *history_call(struct history *history, const char *name, const char *runtime,
                               const char *type, const char *provider);
// Keeps the breakdown of a process that has been judged, if its peak is among the highest.
void history_keep_breakdown(struct history *history, struct process_history *process);
void history_add_gap(struct history *history, struct gap gap);

static inline struct stack_use *history_use(struct history *history, const struct stack *stack) {
  while (history->uses.count <= stack->number) (void)LIST_ADD(history->uses);
  return &history->uses.items[stack->number];
}

// NULL if the stack made no recorded call.
static inline const struct stack_use *history_find_use(const struct history *history,
                                                       const struct stack *stack) {
  if (stack->number >= history->uses.count) return NULL;
  const struct stack_use *use = &history->uses.items[stack->number];
  return use->call ? use : NULL;
}

// The enum record_type of what the stack did, which for a free of host memory is known without a call.
static inline uint8_t history_event_of(const struct history *history, const struct stack *stack) {
  return stack->number < history->uses.count ? history->uses.items[stack->number].event : RECORD_NONE;
}

// Whether the process got to its end with all its events on record, so that what it held was leaked.
bool history_ended_normally(const struct process_history *process);

// Whether it ended by a signal, or with a status other than 0.
bool history_failed(const struct process_history *process);

// The first process that gputally started itself and that failed, or NULL.
const struct process_history *history_failed_program(const struct history *history);

// Whether the stack is that of an `acc update` directive that GCC compiled.
bool history_is_openacc_update(const struct history *history, const struct stack *stack);

// The longest time that any of its runs took, in nanoseconds; 0 if that is not known.
uint64_t history_elapsed(const struct history *history);

void history_free(struct history *history);
