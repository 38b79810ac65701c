// A sorted array of sorted leaves: two binary searches, and no pointer chasing. Only a lone leaf may be
// empty.
#include "base/rangemap.h"

#include "base/invariant.h"
#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { LEAF_CAPACITY = 128 };

struct rangemap_leaf {
  size_t count;
  struct rangemap_entry entries[LEAF_CAPACITY];
};

// The branch whose leaf holds the key, or would hold it. The map must have a branch.
static size_t branch_for(const struct rangemap *map, uint64_t key) {
  size_t low = 0;
  for (size_t left = map->branch_count; left > 1; left -= left / 2)
    if (map->branches[low + left / 2].least <= key) low += left / 2;
  return low;
}

// The first entry whose key is not smaller.
static size_t position_of(const struct rangemap_leaf *leaf, uint64_t key) {
  size_t low = 0;
  size_t high = leaf->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (leaf->entries[middle].key < key)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

struct rangemap_entry rangemap_at_or_above(const struct rangemap *map, uint64_t key) {
  if (!map->count) return (struct rangemap_entry){0};
  size_t branch = branch_for(map, key);
  const struct rangemap_leaf *leaf = map->branches[branch].leaf;
  size_t at = position_of(leaf, key);
  if (at < leaf->count) return leaf->entries[at];
  if (branch + 1 == map->branch_count) return (struct rangemap_entry){0};
  return map->branches[branch + 1].leaf->entries[0];
}

struct rangemap_entry rangemap_at_or_below(const struct rangemap *map, uint64_t key) {
  if (!map->count) return (struct rangemap_entry){0};
  size_t branch = branch_for(map, key);
  const struct rangemap_leaf *leaf = map->branches[branch].leaf;
  size_t at = position_of(leaf, key);
  if (at < leaf->count && leaf->entries[at].key == key) return leaf->entries[at];
  if (at) return leaf->entries[at - 1];
  if (!branch) return (struct rangemap_entry){0};
  leaf = map->branches[branch - 1].leaf;
  return leaf->entries[leaf->count - 1];
}

void *rangemap_get(const struct rangemap *map, uint64_t key) {
  struct rangemap_entry entry = rangemap_at_or_above(map, key);
  return entry.key == key ? entry.value : NULL;
}

// Adds an empty leaf as branch number `branch`, for the keys from `least` on.
static struct rangemap_leaf *insert_leaf(struct rangemap *map, size_t branch, uint64_t least) {
  // Both allocations come first. The kernel checker still reads its maps after one has failed.
  struct rangemap_leaf *leaf = NEW(struct rangemap_leaf);
  map->branches = memory_resize(map->branches, (map->branch_count + 1) * sizeof *map->branches);
  memmove(map->branches + branch + 1, map->branches + branch,
          (map->branch_count - branch) * sizeof *map->branches);
  map->branch_count++;
  map->branches[branch] = (struct rangemap_branch){least, leaf};
  return leaf;
}

void *rangemap_put(struct rangemap *map, uint64_t key, void *value) {
  ASSERT_OR_RETURN(value, NULL);
  if (!map->branch_count) insert_leaf(map, 0, 0);
  size_t branch = branch_for(map, key);
  struct rangemap_leaf *leaf = map->branches[branch].leaf;
  size_t at = position_of(leaf, key);
  if (at < leaf->count && leaf->entries[at].key == key) {
    void *old = leaf->entries[at].value;
    leaf->entries[at].value = value;
    return old;
  }
  if (leaf->count == LEAF_CAPACITY) { // the upper half moves to a new leaf
    struct rangemap_leaf *upper = insert_leaf(map, branch + 1, leaf->entries[LEAF_CAPACITY / 2].key);
    leaf->count = LEAF_CAPACITY / 2;
    upper->count = LEAF_CAPACITY / 2;
    memcpy(upper->entries, leaf->entries + leaf->count, upper->count * sizeof *leaf->entries);
    if (at > leaf->count) {
      at -= leaf->count;
      leaf = upper;
    }
  }
  if (at < leaf->count)
    memmove(leaf->entries + at + 1, leaf->entries + at, (leaf->count - at) * sizeof *leaf->entries);
  leaf->entries[at] = (struct rangemap_entry){key, value};
  leaf->count++;
  map->count++;
  return NULL;
}

static void remove_leaf(struct rangemap *map, size_t branch) {
  free(map->branches[branch].leaf);
  map->branch_count--;
  memmove(map->branches + branch, map->branches + branch + 1,
          (map->branch_count - branch) * sizeof *map->branches);
  map->branches[0].least = 0; // the first leaf takes all keys below those of the second
}

void *rangemap_remove(struct rangemap *map, uint64_t key) {
  if (!map->count) return NULL;
  size_t branch = branch_for(map, key);
  struct rangemap_leaf *leaf = map->branches[branch].leaf;
  size_t at = position_of(leaf, key);
  if (at == leaf->count || leaf->entries[at].key != key) return NULL;
  void *old = leaf->entries[at].value;
  map->count--;
  leaf->count--;
  if (at < leaf->count)
    memmove(leaf->entries + at, leaf->entries + at + 1, (leaf->count - at) * sizeof *leaf->entries);
  if (!leaf->count && map->branch_count > 1) remove_leaf(map, branch);
  return old;
}

void rangemap_free(struct rangemap *map, void (*release)(void *)) {
  for (size_t branch = 0; branch < map->branch_count; branch++) {
    struct rangemap_leaf *leaf = map->branches[branch].leaf;
    for (size_t i = 0; release && i < leaf->count; i++) release(leaf->entries[i].value);
    free(leaf);
  }
  free(map->branches);
  *map = (struct rangemap){0};
}
