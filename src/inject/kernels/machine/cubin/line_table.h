// Reads a cubin's .debug_line section: DWARF's line programs up to version 4, with NVIDIA's extension for
// inlined calls. libdw is not used, since it would have to be loaded into the user's process.
#pragma once

#include "inject/kernels/machine/cubin/cubin.h"

// It holds for the instructions from `offset` up to the next row's. Rows count from 1, so that 0 means none.
struct line_row {
  uint32_t offset;
  uint32_t file, line;          // the file counts from 1 too; it is 0 where a function's lines end
  uint32_t caller;              // the earlier row into which this one was inlined
  const char *inlined_function; // or NULL
};

struct line_file {
  const char *folder; // NULL if the name is all that there is
  const char *name;
};

struct line_entry {
  uint32_t function, offset, row;
};

// It starts zeroed, and its strings point into the cubin.
struct line_table {
  LIST(struct line_file) files;
  LIST(struct line_row) rows;
  LIST(struct line_entry) index; // by function, offset and row
};

// A line program that is damaged adds no rows.
void line_table_read(struct line_table *table, const struct cubin *cubin);
void line_table_free(struct line_table *table);

// The number of the instruction's row, or 0.
uint32_t line_table_find(const struct line_table *table, uint32_t function, uint32_t offset);
