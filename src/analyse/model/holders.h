// Which sites held a process's device memory: at its peak, at its end, and along the way.
//
// Any moment may turn out to be the highest, and copying every site's amount at each would be too slow. So a
// moment only gets a new number, and a site puts its amount aside when it next changes.
#pragma once

#include "analyse/model/timeline.h"

// The highest moment of the whole process, and that of the timeline's present column.
enum moment { MOMENT_PEAK, MOMENT_COLUMN, MOMENT_COUNT };

// One stack's memory, apart from what it acquires for a pool.
struct account {
  const struct stack *stack; // NULL until it is first changed
  uint64_t bytes;
  uint64_t ended_with_context;     // it was still held when its context ended
  uint64_t saved[MOMENT_COUNT];    // what `bytes` was at each moment, if it has changed since
  uint64_t saved_at[MOMENT_COUNT]; // the number of the moment that this was saved for
};

struct holder {
  const struct stack *stack;
  uint64_t at_peak, at_end;
};

// Where a process's memory went, by stack: what is kept once the process has been judged. It starts zeroed.
struct memory_breakdown {
  LIST(struct holder) holders;
  struct timeline timeline;
};

// It starts zeroed.
struct holders {
  LIST(struct account *) accounts;
  uint64_t moments[MOMENT_COUNT];         // the present number of each
  uint64_t changes;                       // so far; they stand in for time in a process that is not timed
  uint64_t next_position;                 // at which the timeline's present stretch ends
  uint64_t total, cached;                 // now
  uint64_t highest_total, highest_cached; // in the present stretch
  struct memory_breakdown *breakdown;
};

// For the inline functions below.
void holders_open_account(struct holders *holders, struct account *account, const struct stack *stack);
void holders_advance(struct holders *holders, uint64_t position);

// Call it before each change. `time` is 0 if the process is not timed.
static inline void holders_tick(struct holders *holders, uint64_t time) {
  if (!time) holders->changes++;
  uint64_t position = time ? time : holders->changes;
  if (position >= holders->next_position) holders_advance(holders, position);
}

static inline void holders_change(struct holders *holders, struct account *account, const struct stack *stack,
                                  uint64_t difference) {
  if (!account->stack) holders_open_account(holders, account, stack);
  for (enum moment moment = 0; moment < MOMENT_COUNT; moment++)
    if (account->saved_at[moment] != holders->moments[moment]) {
      account->saved_at[moment] = holders->moments[moment];
      account->saved[moment] = account->bytes;
    }
  account->bytes += difference;
}

// Call it after each change.
static inline void holders_note_total(struct holders *holders, uint64_t total, uint64_t cached) {
  holders->total = total;
  holders->cached = cached;
  if (total < holders->highest_total) return;
  holders->highest_total = total;
  holders->highest_cached = cached;
  holders->moments[MOMENT_COLUMN]++;
}

static inline void holders_note_peak(struct holders *holders) { holders->moments[MOMENT_PEAK]++; }

// The breakdown, for the caller to release; NULL if no memory was held. `time` is that of the end, or 0.
struct memory_breakdown *holders_finish(struct holders *holders, uint64_t time);
void holders_free(struct holders *holders);
void memory_breakdown_free(struct memory_breakdown *breakdown); // which may be NULL
