#include "inject/kernels/ptx/rewrite.h"

#include "inject/kernels/ptx/bodies.h"
#include "inject/kernels/ptx/helpers.h"
#include "inject/kernels/ptx/poison.h"

#include <stdlib.h>

enum { LEAST_VERSION = 62 }; // what the checks need

// What a function does that cannot be checked.
struct shortfall {
  struct slice instruction;
  bool writes_unseen, synchronises_grid, calls, recurses, launches;
};

static bool calls_outside(const struct unit *unit, const struct statement *call, const char *part_of_name) {
  const struct name *callee = unit_callee(unit, call);
  return callee && !callee->function && slice_contains(callee->text, part_of_name);
}

static void add_shortfall(const struct writer *writer, const struct function *function,
                          struct shortfall *sum) {
  const struct unit *unit = writer->unit;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    struct accesses accesses = accesses_of(unit, &writer->values, statement);
    if (statement_is(statement, "call")) {
      sum->calls |= !barriers_is_system_call(unit, statement);
      // The runtime's copies and fills for kernels to call are in a library that has no PTX for us.
      accesses.writes_unseen =
          calls_outside(unit, statement, "Memcpy") || calls_outside(unit, statement, "Memset");
      sum->launches |= calls_outside(unit, statement, "LaunchDevice");
    }
    if (accesses.writes_unseen || (accesses.incomplete && !sum->instruction.length))
      sum->instruction = statement->word;
    sum->writes_unseen |= accesses.writes_unseen;
    sum->synchronises_grid |= slice_is(unit_operand(unit, statement, 1)->text, "%envreg1");
  }
}

static bool calls_deep_function(const struct unit *unit, const struct function *function,
                                const bool *is_shallow) {
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    const struct name *callee = statement_is(statement, "call") ? unit_callee(unit, statement) : NULL;
    if (callee && callee->function && !is_shallow[callee->function - 1]) return true;
  }
  return false;
}

// A function is shallow if all that it calls by name are.
static bool has_recursion(const struct unit *unit) {
  bool *is_shallow = memory_zeroed(unit->functions.count + 1);
  size_t shallow = 0;
  for (size_t before = SIZE_MAX; shallow != before;) {
    before = shallow;
    for (size_t i = 0; i < unit->functions.count; i++) {
      if (is_shallow[i] || calls_deep_function(unit, &unit->functions.items[i], is_shallow)) continue;
      is_shallow[i] = true;
      shallow++;
    }
  }
  free(is_shallow);
  return shallow < unit->functions.count;
}

// Launch bounds keep the size of a block, but not how many fit at once.
static void limit_registers(struct writer *writer, const struct rewrite_options *options, const char *name,
                            bool synchronises_grid) {
  bool has_bounds = writer->function->has_launch_bounds;
  if (has_bounds && options->standard_calls && !synchronises_grid) return;
  unsigned limit = options->register_limit(options->data, name);
  if (limit || !has_bounds) writer_put(writer, ".maxnreg %u", limit ? limit : REGISTERS_FOR_ANY_BLOCK);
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
  bool synchronises_grid = own.synchronises_grid || called.synchronises_grid;
  if (options->register_limit && !kernel->limits_registers && (wanted || own.calls))
    limit_registers(writer, options, text, synchronises_grid);
  struct slice instruction =
      called.writes_unseen || !own.instruction.length ? called.instruction : own.instruction;
  *LIST_ADD(writer->manifest.kernels) =
      (struct manifest_kernel){name,
                               wanted,
                               manifest_add_text(&writer->manifest, instruction),
                               own.writes_unseen || called.writes_unseen,
                               called.recurses,
                               own.launches || called.launches};
  return wanted;
}

static void write_preamble(struct writer *writer, bool standard_calls) {
  const struct unit *unit = writer->unit;
  if (unit->version < LEAST_VERSION)
    fprintf(writer->out, ".version %d.%d", LEAST_VERSION / 10, LEAST_VERSION % 10);
  for (size_t at = unit->version < LEAST_VERSION; at < unit->preamble; at++)
    writer_copy(writer, &unit->statements.items[at]);
  if (!unit->functions.count) return;
  char *helpers = helpers_text(writer->state_name);
  fprintf(writer->out, "\n%s", helpers);
  free(helpers);
  if (standard_calls) // a function whose address is taken must follow the standard
    writer_put(writer,
               ".visible .global .u64 %s_calls[6] = {__gputally_check, __gputally_check_within, "
               "__gputally_report_poison, "
               "__gputally_report, __gputally_announce_wait, __gputally_end_wait};",
               writer->state_name);
}

static void write_unit(struct writer *writer, const struct rewrite_options *options) {
  const struct unit *unit = writer->unit;
  struct barrier *barriers = barriers_plan(unit, &writer->values, options->linked);
  struct shortfall of_functions = {.recurses = has_recursion(unit)};
  LIST_EACH (function, unit->functions)
    if (!function->is_kernel) add_shortfall(writer, function, &of_functions);
  if (options->linked && (of_functions.instruction.length || of_functions.recurses ||
                          of_functions.launches)) // a kernel of any unit may call them
    *LIST_ADD(writer->manifest.kernels) =
        (struct manifest_kernel){0,
                                 true,
                                 manifest_add_text(&writer->manifest, of_functions.instruction),
                                 of_functions.writes_unseen,
                                 of_functions.recurses,
                                 of_functions.launches};
  write_preamble(writer, options->standard_calls);
  size_t at = unit->preamble;
  LIST_EACH (function, unit->functions) {
    while (at <= function->header) writer_copy(writer, &unit->statements.items[at++]);
    writer->function = function;
    if (function->is_kernel && !admit_kernel(writer, options, of_functions)) continue;
    bodies_write(writer, barriers);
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
    writer_begin(&writer, &unit, options->state_name, options->linked, out);
    poison_begin(&writer, options->linked);
    write_unit(&writer, options);
    poison_end(&writer);
    writer_end(&writer);
    if (fclose(out)) memory_exhausted();
  }
  unit_free(&unit);
  return rewritten;
}
