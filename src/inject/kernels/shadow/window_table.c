#include "inject/kernels/shadow/window_table.h"

#include "inject/kernels/shadow/driver.h"
#include "inject/kernels/shadow/range.h"

enum { SURVEY_THREADS_IN_BLOCK = 256, MOST_SURVEY_THREAD_BLOCKS = 1024 };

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
