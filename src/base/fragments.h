// Finds which of many fragments occur in a text, without regard to case. A search costs about the text's
// length times the logarithm of the number of fragments.
#pragma once

#include "base/memory.h"

struct fragment {
  char *text;    // in lower case
  size_t number; // the caller's own
};

// Starts zeroed.
struct fragments {
  LIST(struct fragment) all;
};

void fragments_add(struct fragments *fragments, const char *text, size_t length, size_t number);
void fragments_sort(struct fragments *fragments); // after adding, and before searching

// `visit` gets each run of equal fragments that occurs in the text, in the order of their numbers. It may get
// a run more than once. Empty fragments occur in every text.
void fragments_search(const struct fragments *fragments, const char *text,
                      void (*visit)(const struct fragment *run, size_t count, void *context), void *context);

void fragments_free(struct fragments *fragments);
