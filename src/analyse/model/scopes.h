// Scopes, which must give back what they took, and what the program says that it keeps on purpose.
#pragma once

#include "analyse/model/holdings.h"
#include "base/rangemap.h"

struct action;
struct history;
struct process_history;

// An amount of the whole process's device memory, and the acquisition that brought it to that.
struct memory_need {
  uint64_t bytes;
  const struct stack *stack; // or NULL
};

struct scope {
  const char *name; // or NULL
  uint64_t token;
  uint64_t clock; // that of the process's facts when it began
  uint32_t thread;
  uint64_t needed_at_start; // of the whole process's device memory
  struct memory_need most_needed;
  struct holding *newest; // the first in the list of what it holds
};

struct scopes {
  LIST(struct scope *) open; // in the order in which they began
  struct rangemap threads;   // those that have had one judged
  // The memory that was needed after the latest acquisition. It does not count yet, since that acquisition
  // may turn out to be a pool's new memory.
  struct memory_need pending_need;
};

// What a process waits to be told at the end of a scope.
struct question {
  uint32_t number;
  const struct process_history *scope; // as if it were a process, with the facts of that time only
  uint64_t peak;                       // of the memory that it needed
  const struct stack *peak_stack;      // of the acquisition that reached the peak, or NULL
  uint64_t left;                       // how much of that it still holds
};

void scopes_begin(struct process *process, const struct action *action);
void scopes_end(struct process *process, const struct action *action);
void scopes_keep(struct process *process, const struct action *action);

// For holdings.c.
void scopes_adopt(struct process *process, struct holding *holding, uint32_t thread);
void scopes_release(struct holding *holding);

void scopes_judge(struct process *process);
void scopes_free(struct scopes *scopes);
