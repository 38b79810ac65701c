#include "inject/record/offload/tree.h"

#include "inject/record/loader/objects.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

// A fork is held off so that no child inherits the lock while it is taken.
void tree_lock(struct tree *tree) {
  objects_hold_off_fork();
  pthread_mutex_lock(&tree->lock);
  tree->saved_errno = errno;
}

void tree_unlock(struct tree *tree) {
  errno = tree->saved_errno;
  pthread_mutex_unlock(&tree->lock);
  objects_allow_fork();
}

// Ranges that overlap compare as equal, so that a search finds any entry that overlaps its key.
static int compare(const void *left, const void *right) {
  const struct tree_key *a = left;
  const struct tree_key *b = right;
  if (a->device < b->device) return -1;
  if (a->device > b->device) return 1;
  if (a->end <= b->start) return -1;
  if (a->start >= b->end) return 1;
  return 0;
}

struct tree_entry *tree_find(struct tree *tree, struct tree_key key) {
  struct tree_entry **node = tfind(&key, &tree->root, compare);
  return node ? *node : NULL;
}

struct tree_entry *tree_add(struct tree *tree, struct tree_key key) {
  if (key.start >= key.end) return NULL;
  struct tree_entry *entry = calloc(1, sizeof *entry);
  if (!entry) return NULL;
  entry->key = key;
  if (tsearch(entry, &tree->root, compare)) return entry;
  free(entry);
  return NULL;
}

void tree_remove(struct tree *tree, struct tree_entry *entry) {
  tdelete(entry, &tree->root, compare);
  free(entry);
}

void tree_clear(struct tree *tree) {
  tdestroy(tree->root, free);
  tree->root = NULL;
}
