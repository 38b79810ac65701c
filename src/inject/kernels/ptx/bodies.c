#include "inject/kernels/ptx/bodies.h"

#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/barrier_checks.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/ptx/poison.h"
#include "inject/kernels/ptx/products.h"
#include "inject/kernels/ptx/stretches.h"

#include <stdlib.h>

// Nothing may come between a call and its arguments, which are only being copied anyway.
static size_t call_sequence_length(const struct statement *first, const struct statement *end) {
  if (!statement_is(first, "st") || !slice_has(first->word, "param")) return 0;
  for (const struct statement *at = first; at < end && at->kind != STATEMENT_BRACE; at++) {
    if (statement_is(at, "call")) return (size_t)(at - first) + 1;
    bool stores = statement_is(at, "st atom red") && !slice_has(at->word, "param local");
    if (stores || at->kind == STATEMENT_LABEL || statement_is(at, "bra ret bar barrier")) break;
  }
  return 0;
}

static const struct statement *write_call_sequence(struct writer *writer, const struct statement *first,
                                                   const struct statement *end) {
  if (first < end && accesses_of(writer->unit, &writer->values, first).count) return first;
  end = first + call_sequence_length(first, end);
  for (const struct statement *at = first; at < end; at++) {
    products_write_before(writer, at);
    writer_copy(writer, at);
  }
  for (const struct statement *at = first; at < end; at++) lookups_write_after(writer, at);
  return end;
}

// A label may also name a prototype or a list of targets, and a loop's own pragma must follow its label.
static bool starts_block(const struct statement *statement) {
  return (statement->kind == STATEMENT_LABEL && statement[1].kind != STATEMENT_DIRECTIVE) ||
         (statement_is(statement, "bra") && statement->guard);
}

static void write_at_exit(struct writer *writer, const struct statement *statement) {
  deferred_write_at_exit(writer, statement);
  poison_write_at_exit(writer, statement);
}

static void write_statements(struct writer *writer, const struct statement *at, const struct statement *end,
                             const struct barrier *barriers) {
  FILE *aside = writer->aside;
  for (int depth = 0; (at = write_call_sequence(writer, at, end)) < end;) {
    size_t written = stretches_write(writer, at);
    at += written;
    if (written) continue;
    products_write_before(writer, at);
    if (statement_is(at, "ret exit")) write_at_exit(writer, at);
    barrier_checks_write(writer, at, barriers[at - writer->unit->statements.items]);
    lookups_write_after(writer, at);
    if (starts_block(at)) writer_put_frequency(writer, at + 1, USUALLY);
    if (at->kind == STATEMENT_BRACE) depth += at->text.text[at->text.length - 1] == '{' ? 1 : -1;
    writer->aside = depth ? NULL : aside;
    at++;
  }
}

// -G puts a label before the declarations.
static bool is_before_code(const struct writer *writer, const struct statement *statement) {
  if (statement->kind == STATEMENT_LABEL)
    return !writer->roots.loop_depths[statement + 1 - writer->unit->statements.items];
  return statement->kind == STATEMENT_LINE ||
         (statement->kind == STATEMENT_DIRECTIVE && !unit_is_byte_mask(statement));
}

void bodies_write(struct writer *writer, const struct barrier *barriers) {
  const struct statement *at = writer->unit->statements.items + writer->function->header + 1,
                         *closing = writer->unit->statements.items + writer->function->end - 1;
  char *aside = NULL;
  size_t aside_bytes;
  writer->aside = open_memstream(&aside, &aside_bytes);
  if (!writer->aside) memory_exhausted();
  FILE *stream = writer->aside;
  writer_copy(writer, at++);
  access_checks_declare(writer);
  lookups_begin(writer);
  poison_begin_function(writer);
  deferred_begin_function(writer);
  while (at < closing && is_before_code(writer, at)) writer_copy(writer, at++);
  writer_put_frequency(writer, at, USUALLY);
  lookups_write_start(writer);
  deferred_write_start(writer);
  poison_write_fill(writer, at);
  write_statements(writer, at, closing, barriers);
  products_write_before(writer, closing);
  write_at_exit(writer, closing);
  if (fclose(stream)) memory_exhausted();
  uint32_t label = writer->labels++;
  if (aside_bytes) writer_put(writer, "bra $gt_end%u;%s\n$gt_end%u:", label, aside, label);
  free(aside);
  writer_copy(writer, closing);
}
