#include "inject/kernels/ptx/bodies.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/barrier_checks.h"
#include "inject/kernels/ptx/bulk_checks.h"
#include "inject/kernels/ptx/heap_calls.h"
#include "inject/kernels/ptx/loops.h"
#include "inject/kernels/ptx/matrix_checks.h"
#include "inject/kernels/ptx/passes.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/ptx/spreading.h"
#include "inject/kernels/ptx/stretches.h"

#include <stdlib.h>

// The number of statements from the store of an argument up to its call, or 0 if `first` is no such store or
// something on the way needs a check.
static size_t call_sequence_length(const struct writer *writer, const struct statement *first,
                                   const struct statement *end) {
  if (!statement_is(first, "st") || !slice_has(first->word, "param")) return 0;
  if (accesses_of(writer->analysis, first).count) return 0;
  for (const struct statement *at = first; at < end && at->kind != STATEMENT_BRACE; at++) {
    if (statement_is(at, "call")) return (size_t)(at - first) + 1;
    bool stores = statement_is(at, "st atom red") && !slice_has(at->word, "param local");
    if (stores || at->kind == STATEMENT_LABEL || statement_is(at, "bra ret bar barrier")) break;
  }
  return 0;
}

// Nothing may come between a call and its arguments, which are only being copied anyway. Gives the number of
// statements that it has written.
static size_t write_call_sequence(struct writer *writer, const struct statement *first,
                                  const struct statement *end) {
  size_t length = call_sequence_length(writer, first, end);
  for (size_t i = 0; i < length; i++) {
    passes_before_statement(writer, first + i);
    heap_calls_copy(writer, first + i);
  }
  for (size_t i = 0; i < length; i++) passes_after_statement(writer, first + i);
  return length;
}

// A label may also name a prototype or a list of targets, and a loop's own pragma must follow its label.
static bool precedes_basic_block(const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL) return statement[1].kind != STATEMENT_DIRECTIVE;
  return statement_is(statement, "bra") && statement->guard;
}

// Writes a statement that cannot be part of a stretch, such as a label, a branch or a barrier.
static void write_single(struct writer *writer, const struct statement *statement) {
  passes_before_statement(writer, statement);
  if (statement_is(statement, "ret exit")) passes_before_exit(writer, statement);
  struct accesses accesses = accesses_of(writer->analysis, statement);
  enum shape shape = accesses.count ? accesses.items[0].shape : SHAPE_PLAIN;
  if (shape == SHAPE_MATRIX)
    matrix_checks_write(writer, &accesses.items[0]);
  else if (shape == SHAPE_BULK)
    bulk_checks_write(writer, accesses);
  else if (barrier_checks_apply(writer->analysis, statement))
    barrier_checks_write(writer, statement);
  else if (spreading_replaces(writer, statement))
    spreading_write_barrier(writer);
  else
    writer_copy(writer, statement);
  passes_after_statement(writer, statement);
  if (precedes_basic_block(statement)) writer_put_frequency(writer, statement + 1, FREQUENCY_USUAL);
}

static int change_of_depth(const struct statement *statement) {
  if (statement->kind != STATEMENT_BRACE) return 0;
  return slice_is(statement->word, "{") ? 1 : -1;
}

// Code within inner braces may use names that are out of sight at the function's end,
// so none of it can go to `cold_out`.
static void write_code(struct writer *writer, const struct statement *at, const struct statement *end,
                       FILE *cold_out) {
  int depth = 0;
  while (at < end) {
    writer->cold_out = depth ? NULL : cold_out;
    at += write_call_sequence(writer, at, end);
    if (at == end) break;
    size_t written = stretches_write(writer, at);
    if (!written) {
      write_single(writer, at);
      depth += change_of_depth(at);
      written = 1;
    }
    at += written;
  }
  ASSERT(at == end && depth == 0);
  writer->cold_out = NULL;
}

// -G puts a label before the declarations. One that starts a loop is part of the code.
static bool is_before_code(const struct writer *writer, const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL) return loops_depth(writer->analysis, statement + 1) == 0;
  if (statement->kind == STATEMENT_DIRECTIVE) return !statement_is_byte_mask(statement);
  return statement->kind == STATEMENT_LINE;
}

void bodies_write(struct writer *writer) {
  const struct statement *opening = unit_statement(writer->unit, writer->function->header + 1);
  const struct statement *closing = unit_statement(writer->unit, writer->function->end - 1);
  writer_copy(writer, opening);
  passes_begin_function(writer);

  const struct statement *first = opening + 1;
  for (; first < closing && is_before_code(writer, first); first++) writer_copy(writer, first);
  writer_put_frequency(writer, first, FREQUENCY_USUAL);
  passes_before_code(writer, first);

  char *cold_code = NULL;
  size_t cold_bytes;
  FILE *cold_out = open_memstream(&cold_code, &cold_bytes);
  if (!cold_out) memory_exhausted();
  write_code(writer, first, closing, cold_out);
  if (fclose(cold_out)) memory_exhausted();
  passes_before_statement(writer, closing);
  passes_before_exit(writer, closing);

  uint32_t label = writer_new_label(writer);
  if (cold_bytes) writer_put(writer, "bra $gt_end%u;%s\n$gt_end%u:", label, cold_code, label);
  free(cold_code);
  writer_copy(writer, closing);
  passes_end_function(writer);
  for (const struct statement *at = first; at < closing; at++) sites_add_proven_stores(writer, at);
}
