// A list of strings that owns them. It starts zeroed.
#pragma once

#include "base/memory.h"

#include <stdbool.h>

struct words {
  char **items;
  size_t count, capacity;
};

// Takes over `word`. A repeat, or NULL, is dropped.
void words_add(struct words *words, char *word);
bool words_has(const struct words *words, const char *word);

// Adds each piece of `text` between separators, empty ones too. `text` may be NULL.
void words_split(struct words *words, const char *text, const char *separators);

// Adds the paths that match. What comes from `folder` is not taken as a pattern.
void words_glob(struct words *words, const char *folder, const char *pattern);

// Both are released with free().
char *words_joined(const struct words *words, const char *separator);
char *words_listed(const struct words *words, size_t most); // "a, b and c", or "a, b and 3 more"

void words_free(struct words *words);
