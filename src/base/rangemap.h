// An ordered map from addresses or handles to pointers. It starts zeroed. Values are never NULL.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct rangemap_leaf;
struct rangemap {
  struct rangemap_branch {
    uint64_t least; // no key in this leaf or a later one is smaller
    struct rangemap_leaf *leaf;
  } * branches;
  size_t branch_count, count;
};

// `value` is NULL where there is no such entry.
struct rangemap_entry {
  uint64_t key;
  void *value;
};

void *rangemap_get(const struct rangemap *map, uint64_t key);
struct rangemap_entry rangemap_at_or_below(const struct rangemap *map, uint64_t key);
struct rangemap_entry rangemap_at_or_above(const struct rangemap *map, uint64_t key);

// Both return the value that the key had, or NULL.
void *rangemap_put(struct rangemap *map, uint64_t key, void *value);
void *rangemap_remove(struct rangemap *map, uint64_t key);

// Calls `release`, if there is one, on each value.
void rangemap_free(struct rangemap *map, void (*release)(void *));

// In order of key. The body may change the map.
#define RANGEMAP_EACH(entry, map)                                                                            \
  for (struct rangemap_entry entry = rangemap_at_or_above(map, 0); entry.value;                              \
       entry = entry.key == UINT64_MAX ? (struct rangemap_entry){0}                                          \
                                       : rangemap_at_or_above(map, entry.key + 1))
