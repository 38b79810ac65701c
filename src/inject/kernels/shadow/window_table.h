// A context's table of windows on the device (protocol.h). host/windows.c decides what goes into it.
//
// Changes are gathered, and then made by a kernel in a stream's order. Everything here needs the lock and a
// current context.
#pragma once

#include "inject/kernels/shadow/protocol.h"
#include "inject/kernels/shadow/transfers.h"

#include <stddef.h>
#include <stdint.h>

enum { WINDOW_COUNT = 1 << WINDOW_BITS };

// protocol.h explains the fields, under CHANGE_.
struct window_change {
  uint64_t window, key;
  uint64_t written_end, limit;
  uint64_t start, end;
  uint64_t serial;
  uint64_t allocation_start, allocation_window;
  uint32_t ticket, is_lasting;
};

struct window_table {
  uint64_t start; // its address on the device
  uint64_t change_kernel, survey_kernel;
  uint32_t last_ticket;
  struct window_change changes[MOST_CHANGES];
  size_t change_count;
};

// The key's slot in the table, and that slot's address.
uint32_t window_table_slot(uint64_t key);
uint64_t window_table_address(const struct window_table *table, uint64_t key);

// All the changes between two flushes must be for the same stream.
void window_table_change(struct window_table *table, uint64_t stream, struct window_change change);
void window_table_flush(struct window_table *table, uint64_t stream);

// Makes a change in the checker's own stream, by copies unless a kernel may be launched there. It learns
// nothing from other windows or from surveys.
void window_table_change_at_once(struct window_table *table, struct transfers *transfers,
                                 struct window_change change);

// Queues a search of the shadow for how far memory is written, from the key up to the limit. It gives a
// ticket, with which a later change takes up the answer, or 0 if it failed.
uint32_t window_table_survey(struct window_table *table, uint64_t stream, uint64_t key, uint64_t limit);
