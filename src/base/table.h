// A hash table from byte strings to pointers. It starts zeroed, and keeps its own copy of each key.
#pragma once

#include <stddef.h>

struct table_entry;
struct table {
  struct table_entry **slots;
  size_t count, capacity;
};

// Where the key's value is kept; it is NULL for a new key. The address stays good until table_free.
void **table_slot(struct table *table, const void *key, size_t bytes);
void *table_get(const struct table *table, const void *key, size_t bytes);

// For a table that holds nothing else: numbers its keys from 0, in the order in which they come.
size_t table_number(struct table *table, const void *key, size_t bytes);

// For a table that holds nothing else: counts how often each key comes. table_count_up returns the new count.
size_t table_count_up(struct table *table, const void *key, size_t bytes);
size_t table_count_of(const struct table *table, const void *key, size_t bytes);

// The table's own copy of `text`: equal texts give the same pointer.
const char *table_text(struct table *table, const char *text);

// Calls `release`, if there is one, on each value that is not NULL.
void table_free(struct table *table, void (*release)(void *));
