// The state of a unit that is being rewritten, and the means to write its text. Private to the rewriter.
//
// Functions named `put` write lines of our own. Those named `write` may also copy the program's statements.
#pragma once

#include "inject/kernels/ptx/analysis.h"
#include "inject/kernels/ptx/batches.h"
#include "inject/kernels/shadow/manifest.h"

enum { MOST_WAITING_PRODUCTS = 64, MOST_KEPT_ROOTS = 5 };

// The multiplications that products.h has put off.
struct waiting_products {
  const struct statement *items[MOST_WAITING_PRODUCTS];
  size_t count;
};

// The roots whose windows lookups.h keeps in registers.
struct kept_roots {
  uint32_t items[MOST_KEPT_ROOTS];
  size_t count;
};

// What poison.h does in the function.
struct poison_state {
  bool tests_loads;
  bool tests_stores;
  uint32_t open_site; // 1 plus the site of the loads that #seen stands for; 0 if there are none
  uint32_t open_line; // the line of those loads
  bool open_is_sure;  // their values are sure to matter
};

// Which loads give tags (tags.h) to what they find unwritten.
enum following {
  FOLLOW_NOTHING,
  FOLLOW_COPIES, // those whose values are only stored again
  FOLLOW_ALL,    // also those whose values are computed with, but may not matter
};

// A store that may have left a tag in memory, or overwritten one that its stretch has left.
struct kept_store {
  const struct access *access;
  bool may_be_global;
  bool copies;       // it may leave global memory unwritten
  size_t left_count; // how many elements it may leave tags for in shared memory
};

// What tags.h does in the function.
struct tag_state {
  enum following following;
  struct name_range names;
  bool *has_tag;            // by those names; NULL if none has
  bool *may_follow_poison;  // by statement, from the function's header on
  bool spreads_in_shared;   // stores may leave tags in shared memory
  bool flag_is_in_barriers; // spreading.h
  flow_list flows;          // scratch

  // The rest belongs to the way through a stretch that is being written.
  bool are_all_zero;     // only threads without tags come this way
  struct batch thorough; // the checks that have filled their slots; empty on the usual way
  bool has_looked_in_shared;
  unsigned found_count; // of the tags that were looked up there, those that have been used
  LIST(struct kept_store) stores;
};

// The registers that some statements set and read, as stretches.c notes them.
struct name_marks {
  uint32_t *by_name;
  uint32_t generation;
};

struct writer {
  const struct analysis *analysis;
  const struct unit *unit;
  const char *state_name;
  FILE *out;
  struct manifest manifest;
  uint32_t *locations; // by line: its number in the manifest, or 0 until it is needed
  uint32_t label_count;
  struct name_marks marks;
  bool omits_frequencies; // in the whole unit

  // The rest belongs to the function that is being written.
  const struct function *function;
  FILE *cold_out; // for code that seldom runs, which goes at the function's end; NULL within braces
  struct waiting_products products;
  struct kept_roots kept_roots;
  struct poison_state poison;
  struct tag_state tags;
  bool defers_checks; // deferred.h
};

struct writer writer_begin(const struct analysis *analysis, const char *state_name, FILE *out);
// Writes the manifest, and releases all but `out`.
void writer_end(struct writer *writer);

// Writes one line of our own. In the format, "#" stands for the start of our registers' names, "%%gt_".
void writer_put(struct writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
// The same, but it continues the last line.
void writer_append(struct writer *writer, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Gives a number for our labels that is unique in the unit.
uint32_t writer_new_label(struct writer *writer);
// Adds the statement's guard, if it has one, to a predicate of ours.
void writer_put_guard(struct writer *writer, const struct statement *statement, const char *predicate);

void writer_copy(struct writer *writer, const struct statement *statement);
// Copies the statement with `replacement` in place of `part` of it.
void writer_copy_with(struct writer *writer, const struct statement *statement, struct slice part,
                      const char *replacement);
// Makes an instruction depend on a predicate of ours as well as on its own guard. Gives the rest of the
// statement, from its opcode on, which must be copied next.
struct statement writer_put_condition(struct writer *writer, const struct statement *statement,
                                      const char *predicate);

enum frequency {
  FREQUENCY_ON_FAULT,
  FREQUENCY_ON_DETOUR, // when the quick checks fail
  FREQUENCY_USUAL,
};

// Tells the assembler how often the basic block that starts here runs, so that it spills registers in the
// rare ones. The block is in the same loops as `near`.
void writer_put_frequency(struct writer *writer, const struct statement *near, enum frequency frequency);

// The qualifier for a load of what no kernel changes.
const char *writer_read_only(const struct writer *writer);
