#include "analyse/model/holders.h"

#include <stdlib.h>

enum { FIRST_TIME_SHIFT = 10 }; // about a microsecond

void holders_open_account(struct holders *holders, struct account *account, const struct stack *stack) {
  account->stack = stack;
  *LIST_ADD(holders->accounts) = account;
}

// An account that has saved nothing for the moment has not changed since.
static uint64_t bytes_at(const struct holders *holders, const struct account *account, enum moment moment) {
  return account->saved_at[moment] == holders->moments[moment] ? account->saved[moment] : account->bytes;
}

// A new column that shows the highest moment of the present stretch.
static struct column *highest_column(const struct holders *holders) {
  struct column *column = NEW(struct column);
  *column = (struct column){.total = holders->highest_total, .cached = holders->highest_cached};
  LIST_EACH (account, holders->accounts) {
    uint64_t bytes = bytes_at(holders, *account, MOMENT_COLUMN);
    if (bytes > column->total / COLUMN_MOST_SHARES && column->shares.count < COLUMN_MOST_SHARES)
      *LIST_ADD(column->shares) = (struct share){(*account)->stack, bytes};
  }
  return column;
}

// Ends the stretches that lie before this position, or at the first change begins the timeline.
void holders_advance(struct holders *holders, uint64_t position) {
  if (holders->breakdown) {
    struct column *highest = highest_column(holders);
    holders->highest_total = 0; // the next stretch begins at the present level
    holders_note_total(holders, holders->total, holders->cached);
    timeline_advance(&holders->breakdown->timeline, position, highest, highest_column(holders));
  } else {
    holders->breakdown = NEW(struct memory_breakdown);
    holders->breakdown->timeline.start = position;
    holders->breakdown->timeline.shift = holders->changes ? 0 : FIRST_TIME_SHIFT;
  }
  holders->next_position = timeline_next(&holders->breakdown->timeline);
}

struct memory_breakdown *holders_finish(struct holders *holders, uint64_t time) {
  struct memory_breakdown *breakdown = holders->breakdown;
  if (!breakdown) return NULL;
  holders_advance(holders, time > holders->next_position ? time : holders->next_position);
  timeline_add(&breakdown->timeline, highest_column(holders));
  LIST_EACH (each, holders->accounts) {
    const struct account *account = *each;
    struct holder holder = {.stack = account->stack,
                            .at_peak = bytes_at(holders, account, MOMENT_PEAK),
                            .at_end = account->bytes + account->ended_with_context};
    if (holder.at_peak || holder.at_end) *LIST_ADD(breakdown->holders) = holder;
  }
  holders->breakdown = NULL;
  return breakdown;
}

void holders_free(struct holders *holders) {
  free(holders->accounts.items);
  memory_breakdown_free(holders->breakdown);
}

void memory_breakdown_free(struct memory_breakdown *breakdown) {
  if (!breakdown) return;
  free(breakdown->holders.items);
  timeline_free(&breakdown->timeline);
  free(breakdown);
}
