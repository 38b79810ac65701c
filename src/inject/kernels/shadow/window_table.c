#include "inject/kernels/shadow/window_table.h"

#include "inject/kernels/shadow/driver.h"
#include "inject/kernels/shadow/range.h"

// A thread block is one warp, so it fits wherever the kernel that follows it would.
enum { SURVEY_THREADS_IN_BLOCK = 32, MOST_SURVEY_THREAD_BLOCKS = 4096 };

_Static_assert(offsetof(struct window_change, serial) == CHANGE_SERIAL &&
                   offsetof(struct window_change, ticket) == CHANGE_TICKET &&
                   sizeof(struct window_change) == CHANGE_BYTES &&
                   ALL_CHANGES_BYTES == MOST_CHANGES * CHANGE_BYTES,
               "it is laid out as the kernel reads it");

uint32_t window_table_slot(uint64_t key) {
  uint32_t hash = (uint32_t)key * WINDOW_HASH_LOW + (uint32_t)(key >> 32) * WINDOW_HASH_HIGH;
  return hash >> (32 - WINDOW_BITS);
}

uint64_t window_table_address(const struct window_table *table, uint64_t key) {
  return table->start + (uint64_t)window_table_slot(key) * WINDOW_BYTES;
}

void window_table_flush(struct window_table *table, uint64_t stream) {
  if (!table->change_count) return;
  void *arguments[] = {table->changes};
  DRIVER_WAITING(cuLaunchKernel, table->change_kernel, table->change_count, 1, 1, 1, 1, 1, 0, stream,
                 WORD(arguments), 0);
  table->change_count = 0;
}

// The changes of one launch are made in no order. So a change cannot share a launch with an earlier one to
// the same window, nor with one that brings a survey's answer to the window that it learns from.
static bool depends_on_gathered(const struct window_table *table, const struct window_change *change) {
  for (size_t i = 0; i < table->change_count; i++) {
    const struct window_change *earlier = &table->changes[i];
    if (earlier->window == change->window) return true;
    if (earlier->window == change->allocation_window && earlier->ticket) return true;
  }
  return false;
}

void window_table_change(struct window_table *table, uint64_t stream, struct window_change change) {
  if (table->change_count == MOST_CHANGES || depends_on_gathered(table, &change))
    window_table_flush(table, stream);
  table->changes[table->change_count++] = change;
}

// What follows a window's key, up to its survey.
struct window_body {
  uint64_t ready_end, start, end, serial, is_lasting, written_end;
};
_Static_assert(WINDOW_READY_END + offsetof(struct window_body, start) == WINDOW_START &&
                   WINDOW_READY_END + offsetof(struct window_body, serial) == WINDOW_SERIAL &&
                   WINDOW_READY_END + sizeof(struct window_body) == WINDOW_SURVEY,
               "it is laid out as kernels read it");

// A running kernel may be reading the window, so it has no key while the rest changes.
static void write_window(struct transfers *transfers, const struct window_change *change) {
  const uint64_t no_key = 0;
  transfers_write(transfers, change->window + WINDOW_KEY, &no_key, sizeof no_key);
  if (!change->serial) return;
  struct window_body body = {
      .ready_end = least_of(change->written_end, change->limit),
      .start = change->start,
      .end = change->end,
      .serial = change->serial,
      .is_lasting = change->is_lasting,
      .written_end = change->written_end,
  };
  transfers_write(transfers, change->window + WINDOW_READY_END, &body, sizeof body);
  transfers_write(transfers, change->window + WINDOW_KEY, &change->key, sizeof change->key);
}

void window_table_change_at_once(struct window_table *table, struct transfers *transfers,
                                 struct window_change change) {
  if (!transfers->may_launch) {
    write_window(transfers, &change);
    return;
  }
  // The kernel does not read the shadow, so the fills that are being batched need not come before it.
  transfers->is_behind = true;
  window_table_change(table, transfers->stream, change);
}

uint32_t window_table_survey(struct window_table *table, uint64_t stream, uint64_t key, uint64_t limit) {
  // The kernel keeps the answer with the highest ticket, so tickets cannot start again.
  if (table->last_ticket == UINT32_MAX) return 0;
  uint32_t ticket = ++table->last_ticket;
  uint64_t window = window_table_address(table, key);
  uint64_t steps = (limit - key) / SURVEY_STEP_BYTES;
  uint64_t grid_width = least_of(steps / SURVEY_THREADS_IN_BLOCK + 1, MOST_SURVEY_THREAD_BLOCKS);
  void *arguments[] = {&window, &key, &limit, &ticket};
  uint32_t result = DRIVER_WAITING(cuLaunchKernel, table->survey_kernel, grid_width, 1, 1,
                                   SURVEY_THREADS_IN_BLOCK, 1, 1, 0, stream, WORD(arguments), 0);
  return result ? 0 : ticket;
}
