#include "ptx/rewrite.h"

#include "base/text.h"
#include "ptx/access_checks.h"
#include "ptx/barrier_checks.h"
#include "ptx/embedded.h"
#include "ptx/protocol.h"
#include "ptx/stretches.h"

#include <stdlib.h>
#include <string.h>

#define TEXT(word) #word
#define TEXT_OF(macro) TEXT(macro)

enum { LEAST_VERSION = 62 }; // what the checks need

// What a function does that cannot be checked.
struct shortfall {
  struct slice instruction;
  bool writes_unseen, synchronises_grid, calls;
};

char *rewrite_helpers(const char *state_name) {
  char *text = NULL;
  const char *rest = embedded_helpers;
  for (const char *found; (found = strstr(rest, TEXT_OF(STATE_NAME)));
       rest = found + strlen(TEXT_OF(STATE_NAME)))
    text_append(&text, "%.*s%s", (int)(found - rest), rest, state_name);
  text_append(&text, "%s", rest);
  return text;
}

// The runtime's copies and fills for kernels to call are in a library that has no PTX for us.
static bool calls_unseen_writer(const struct unit *unit, const struct statement *call) {
  const struct name *callee = unit_callee(unit, call);
  return callee && !callee->function &&
         (memmem(callee->text.text, callee->text.length, "Memcpy", strlen("Memcpy")) ||
          memmem(callee->text.text, callee->text.length, "Memset", strlen("Memset")));
}

static void add_shortfall(const struct writer *writer, const struct function *function,
                          struct shortfall *sum) {
  const struct unit *unit = writer->unit;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    struct accesses accesses = accesses_of(unit, &writer->values, statement);
    if (statement_is(statement, "call")) {
      sum->calls |= !barriers_is_system_call(unit, statement);
      accesses.writes_unseen = calls_unseen_writer(unit, statement);
    }
    if (accesses.writes_unseen || (accesses.incomplete && !sum->instruction.length))
      sum->instruction = statement->word;
    sum->writes_unseen |= accesses.writes_unseen;
    sum->synchronises_grid |= slice_is(unit_operand(unit, statement, 1)->text, "%envreg1");
  }
}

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

static void write_body(struct writer *writer, const struct barrier *barriers) {
  const struct statement *statements = writer->unit->statements.items;
  const struct statement *at = statements + writer->function->header + 1,
                         *end = statements + writer->function->end;
  writer_copy(writer, at++);
  access_checks_declare(writer);
  while (at < end) {
    for (size_t left = call_sequence_length(at, end); left; left--) writer_copy(writer, at++);
    size_t written = stretches_write(writer, at);
    at += written;
    if (written) continue;
    barrier_checks_write(writer, at, barriers[at - statements]);
    at++;
  }
}

// Adds the kernel to the manifest, and ends its header. False if it is to stay as it is.
static bool admit_kernel(struct writer *writer, const struct rewrite_options *options,
                         struct shortfall of_functions) {
  const struct function *kernel = writer->function;
  uint32_t name = manifest_add_text(&writer->manifest, kernel->name);
  const char *text = manifest_text(&writer->manifest, name);
  struct shortfall own = {0};
  add_shortfall(writer, kernel, &own);
  struct shortfall called = own.calls ? of_functions : (struct shortfall){0};
  bool wanted = !options->wants || options->wants(options->data, text);
  unsigned limit =
      options->register_limit && !kernel->limits_registers && (wanted || own.calls)
          ? options->register_limit(options->data, text, own.synchronises_grid || called.synchronises_grid)
          : 0;
  if (limit) writer_put(writer, ".maxnreg %u", limit);
  struct slice instruction =
      called.writes_unseen || !own.instruction.length ? called.instruction : own.instruction;
  *LIST_ADD(writer->manifest.kernels) =
      (struct manifest_kernel){name, wanted, manifest_add_text(&writer->manifest, instruction),
                               own.writes_unseen || called.writes_unseen};
  return wanted;
}

static void write_preamble(struct writer *writer, bool standard_calls) {
  const struct unit *unit = writer->unit;
  if (unit->version < LEAST_VERSION)
    fprintf(writer->out, ".version %d.%d", LEAST_VERSION / 10, LEAST_VERSION % 10);
  for (size_t at = unit->version < LEAST_VERSION; at < unit->preamble; at++)
    writer_copy(writer, &unit->statements.items[at]);
  if (!unit->functions.count) return;
  char *helpers = rewrite_helpers(writer->state_name);
  fprintf(writer->out, "\n%s", helpers);
  free(helpers);
  if (standard_calls) // a function whose address is taken must follow the standard
    writer_put(writer,
               ".visible .global .u64 %s_calls[5] = {__gputally_check, __gputally_check_within, "
               "__gputally_report, __gputally_announce_wait, __gputally_end_wait};",
               writer->state_name);
}

static void write_unit(struct writer *writer, const struct rewrite_options *options) {
  const struct unit *unit = writer->unit;
  struct barrier *barriers = barriers_plan(unit, options->linked);
  struct shortfall of_functions = {0};
  LIST_EACH (function, unit->functions)
    if (!function->is_kernel) add_shortfall(writer, function, &of_functions);
  if (options->linked && of_functions.instruction.length) // a kernel of any unit may call them
    *LIST_ADD(writer->manifest.kernels) = (struct manifest_kernel){
        0, true, manifest_add_text(&writer->manifest, of_functions.instruction), of_functions.writes_unseen};
  write_preamble(writer, options->standard_calls);
  size_t at = unit->preamble;
  LIST_EACH (function, unit->functions) {
    while (at <= function->header) writer_copy(writer, &unit->statements.items[at++]);
    writer->function = function;
    if (function->is_kernel && !admit_kernel(writer, options, of_functions)) continue;
    write_body(writer, barriers);
    at = function->end;
  }
  while (at < unit->statements.count) writer_copy(writer, &unit->statements.items[at++]);
  free(barriers);
}

char *rewrite_ptx(struct slice text, const struct rewrite_options *options, struct error *error) {
  struct unit unit;
  char *rewritten = NULL;
  if (unit_parse(&unit, text, error)) {
    size_t length;
    FILE *out = open_memstream(&rewritten, &length);
    if (!out) memory_exhausted();
    struct writer writer;
    writer_begin(&writer, &unit, options->state_name, out);
    write_unit(&writer, options);
    writer_end(&writer);
    if (fclose(out)) memory_exhausted();
  }
  unit_free(&unit);
  return rewritten;
}
