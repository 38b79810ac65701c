// A locked set of ranges that do not overlap, for the options and runtimes that need state in the process.
//
// It uses the program's allocator, so an ordinary run never touches it.
#pragma once

#include "format/presence.h"

#include <pthread.h>

struct tree_key {
  int64_t device;
  uint64_t start, end;
};

struct tree_entry {
  struct tree_key key;
  struct presence presence;
  union {
    uint64_t host;    // where the key is a range of device memory
    uint64_t made_by; // in a present table: the construct, as struct presence has it
    uint64_t digest;  // of a range's content when it was last copied
  };
};

struct tree {
  pthread_mutex_t lock;
  void *root;
  int saved_errno;
};
#define TREE_INITIALIZER                                                                                     \
  { PTHREAD_MUTEX_INITIALIZER, NULL, 0 }

// The other functions go between these two.
void tree_lock(struct tree *tree);
void tree_unlock(struct tree *tree);

// Some entry that overlaps the key, or NULL.
struct tree_entry *tree_find(struct tree *tree, struct tree_key key);
// NULL if there is no memory. Nothing may overlap the key.
struct tree_entry *tree_add(struct tree *tree, struct tree_key key);
void tree_remove(struct tree *tree, struct tree_entry *entry);
void tree_clear(struct tree *tree);
