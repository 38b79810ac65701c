#include "inject/record/offload/tree.h"

#include "inject/record/loader/objects.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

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

static int compare(const void *left, const void *right) {
  const struct tree_key *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  return a->end <= b->start ? -1 : a->start >= b->end;
}

struct tree_entry *tree_find(struct tree *tree, struct tree_key key) {
  struct tree_entry **node = tfind(&key, &tree->root, compare);
  return node ? *node : NULL;
}

struct tree_entry *tree_add(struct tree *tree, struct tree_key key) {
  struct tree_entry *entry = key.start < key.end ? calloc(1, sizeof *entry) : NULL;
  if (entry) entry->key = key;
  if (entry && tsearch(entry, &tree->root, compare)) return entry;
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
