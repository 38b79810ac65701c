// The state of a unit that is being rewritten. Private to the rewriter.
#pragma once

#include "ptx/accesses.h"
#include "ptx/manifest.h"

enum { MOST_WAITING_PRODUCTS = 64 };

struct writer {
  const struct unit *unit;
  const struct function *function; // the one being written
  struct values values;
  const char *state_name;
  FILE *out;
  struct manifest manifest;
  uint32_t *places;                 // by line: its place in the manifest, or 0 until it is needed
  const struct statement **callers; // by function: the call to it, if there is just one
  uint32_t *marks, last_mark;       // by name, for stretches.c
  uint32_t labels;
  const struct statement *products[MOST_WAITING_PRODUCTS]; // for products.c
  size_t product_count;
};

void writer_begin(struct writer *writer, const struct unit *unit, const char *state_name, FILE *out);
void writer_end(struct writer *writer);

// Writes one line of our own. In the format, "#" stands for the start of our registers' names, "%%gt_".
void writer_put(struct writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void writer_copy(struct writer *writer, const struct statement *statement);
// Copies the statement with `replacement` in place of `part` of it.
void writer_copy_with(struct writer *writer, const struct statement *statement, struct slice part,
                      const char *replacement);

// Adds a site at this statement's line to the manifest, and gives its number.
uint32_t writer_add_site(struct writer *writer, const struct statement *statement, struct manifest_site site);
