// Takes typed values from a validation file's nodes.
//
// The first mistake is kept, with its line and a likely fix. After it, and for a node that is NULL, each
// function gives its default, so callers need not check as they go.
#pragma once

#include "base/table.h"
#include "base/words.h"
#include "tools/validate/plan/yaml_file.h"

struct reader {
  const char *path;    // as the user gave it
  const char *folder;  // absolute
  struct table *texts; // owns the strings that are made
  struct error *error;
  bool failed;
};

// Notes a mistake at the node's line, unless there is one already. Returns NULL, for callers to pass on.
void *setting_fail(struct reader *reader, const struct node *node, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// For a `name` that is not among `known`, which has spaces between its words: suggests the nearest.
void setting_unknown(struct reader *reader, const struct node *node, const char *what, const char *name,
                     const char *known);

// The node, if it is a map. `keys` are the ones allowed, with spaces between; NULL allows any.
const struct node *setting_map(struct reader *reader, const struct node *node, const char *keys);

// Many settings have a short form, which is one value, and a long form, which is a map. This is setting_map
// for the long form, and NULL for the short one.
const struct node *setting_if_map(struct reader *reader, const struct node *node, const char *keys);
// The value that the short form gives: `key` in `map`, or the node itself if `map` is NULL.
const struct node *setting_main(const struct node *node, const struct node *map, const char *key);

// The items of a list, or else the node itself as the only one.
struct nodes {
  const struct node *items;
  size_t count;
};
struct nodes setting_list(const struct reader *reader, const struct node *node);

const char *setting_text(struct reader *reader, const struct node *node); // or NULL
void setting_words(struct reader *reader, const struct node *node, struct words *words);
// The index of its text among `choices`; 0 by default.
unsigned setting_choice(struct reader *reader, const struct node *node, const char *const *choices,
                        size_t count);
#define SETTING_CHOICE(reader, node, array) setting_choice(reader, node, array, COUNT_OF(array))
bool setting_flag(struct reader *reader, const struct node *node, bool otherwise);
double setting_number(struct reader *reader, const struct node *node, double otherwise); // not below 0
unsigned setting_count(struct reader *reader, const struct node *node, unsigned least, unsigned otherwise);
double setting_share(struct reader *reader, const struct node *node, double otherwise);   // 0.05 or 5%
double setting_seconds(struct reader *reader, const struct node *node, double otherwise); // 90 or 1.5m
const char *setting_path(struct reader *reader, const struct node *node); // absolute, and it exists; or NULL
// An extended regular expression with a group in it; or NULL.
const char *setting_pattern(struct reader *reader, const struct node *node);
