// A YAML file as a tree whose nodes know their lines. Aliases and "<<" merges are resolved.
#pragma once

#include "base/error.h"
#include "base/memory.h"

#include <stdint.h>

enum node_kind { NODE_EMPTY, NODE_TEXT, NODE_LIST, NODE_MAP };

struct node {
  enum node_kind kind;
  unsigned line; // of its key, if it has one
  char *key;     // within a map
  char *text;
  LIST(struct node) items;
};

// The error begins with "PATH:LINE: ". The caller frees `root` in any case.
bool yaml_file_read(const char *path, struct node *root, struct error *error);

// NULL if `map` is NULL, or has no such key, or has nothing after it.
const struct node *node_get(const struct node *map, const char *key);

// A hash of what it says, whatever its layout. `node` may be NULL.
uint64_t node_digest(const struct node *node, uint64_t seed);
uint64_t text_digest(const char *text, uint64_t seed); // `text` may be NULL too

void node_free(struct node *node);
