// The state of a unit that is being rewritten. Private to the rewriter.
#pragma once

#include "inject/kernels/ptx/accesses.h"
#include "inject/kernels/ptx/roots.h"
#include "inject/kernels/shadow/manifest.h"

enum { MOST_WAITING_PRODUCTS = 64, MOST_KEPT_ROOTS = 5 };

struct waiting_products {
  const struct statement *items[MOST_WAITING_PRODUCTS];
  size_t count;
};

struct writer {
  const struct unit *unit;
  const struct function *function; // the one being written
  struct values values;
  struct roots roots;
  bool is_offload; // its runtime lays out arrays and shared memory in ways of its own
  const char *state_name;
  FILE *out;
  FILE *aside; // for code that seldom runs, which goes at the function's end; NULL within braces
  struct manifest manifest;
  uint32_t *places;                 // by line: its place in the manifest, or 0 until it is needed
  const struct statement **callers; // by function: the call to it, if there is just one
  uint32_t *marks, last_mark;       // by name, for stretches.c
  uint32_t labels;
  struct waiting_products products;     // for products.c
  uint32_t kept_roots[MOST_KEPT_ROOTS]; // for lookups.c
  size_t kept_root_count;
  uint32_t root_at_hand; // for quick_checks.c
  bool defers;           // for deferred.c
  struct poison *poison; // for poison.c
};

void writer_begin(struct writer *writer, const struct unit *unit, const char *state_name, bool linked,
                  FILE *out);
void writer_end(struct writer *writer);

// Writes one line of our own. In the format, "#" stands for the start of our registers' names, "%%gt_".
void writer_put(struct writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void writer_copy(struct writer *writer, const struct statement *statement);
// Copies the statement with `replacement` in place of `part` of it.
void writer_copy_with(struct writer *writer, const struct statement *statement, struct slice part,
                      const char *replacement);

// Adds the statement's guard, if it has one, to a predicate of ours.
void writer_put_guard(struct writer *writer, const struct statement *statement, const char *predicate);
// The same, then writes that predicate as a guard. Gives the rest of the statement, to be copied next.
struct statement writer_put_condition(struct writer *writer, const struct statement *statement,
                                      const char *predicate);

// Tells the assembler how often the block that starts here runs, so that it spills registers in the rare
// ones.
enum frequency { ON_A_FAULT, ON_A_DETOUR, USUALLY };
void writer_put_frequency(struct writer *writer, const struct statement *near, enum frequency frequency);

// The qualifier for a load of what no kernel changes.
static inline const char *writer_read_only(const struct writer *writer) {
  return writer->unit->architecture >= 35 ? ".nc" : "";
}

static inline struct root_pair writer_roots_of(const struct writer *writer, const struct access *access) {
  return access->method == BY_SHADOW ? roots_of(&writer->roots, access->base) : (struct root_pair){0};
}

// Adds a site at this statement's line to the manifest, and gives its number.
uint32_t writer_add_site(struct writer *writer, const struct statement *statement, struct manifest_site site);
