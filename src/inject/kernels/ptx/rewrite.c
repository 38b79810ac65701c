#include "inject/kernels/ptx/rewrite.h"

#include "inject/kernels/ptx/bodies.h"
#include "inject/kernels/ptx/helpers.h"
#include "inject/kernels/ptx/selection.h"
#include "inject/kernels/shadow/instrumenter.h"

#include <stdlib.h>

// A name of 0 stands for any kernel of any unit.
static void add_kernel_to_manifest(struct writer *writer, uint32_t name, bool is_checked, struct gaps gaps) {
  struct manifest_kernel kernel = {
      .name = name,
      .is_checked = is_checked,
      .unchecked_instruction = manifest_add_text(&writer->manifest, gaps.instruction),
      .writes_unseen = gaps.writes_unseen,
      .may_recurse = gaps.recurses,
      .launches = gaps.launches,
      .flag_uses = gaps.flag_uses,
  };
  *LIST_ADD(writer->manifest.kernels) = kernel;
}

// The checks need registers, and a kernel that takes too many no longer launches. Launch bounds keep the size
// of a thread block possible, but not how many fit at once, which matters to blocks that wait for each other.
// A kernel's own limit may be what `setmaxnreg` counts on, so that is replaced only in a cooperative one.
static void put_register_limit(struct writer *writer, const struct rewrite_options *options, const char *name,
                               bool synchronises_grid) {
  const struct function *kernel = writer->function;
  if (!options->register_limit) return;
  if (kernel->limits_registers && !synchronises_grid) return;
  unsigned limit = options->register_limit(options->data, name);
  if (!limit && !kernel->has_launch_bounds && !kernel->limits_registers)
    limit = REGISTERS_FOR_ANY_THREAD_BLOCK;
  if (limit) writer_put(writer, ".maxnreg %u", limit);
}

// Adds the kernel to the manifest, and ends its header. One that is not checked gets its limit too, since it
// may have been built with one that its PTX does not show.
static void begin_kernel(struct writer *writer, const struct rewrite_options *options, bool is_checked) {
  uint32_t name_number = manifest_add_text(&writer->manifest, writer->function->name);
  const char *name = manifest_text(&writer->manifest, name_number);
  struct gaps gaps = gaps_of_kernel(writer->analysis, writer->function);
  put_register_limit(writer, options, name, gaps.synchronises_grid);
  add_kernel_to_manifest(writer, name_number, is_checked, gaps);
}

static void copy_statements(struct writer *writer, size_t first, size_t end) {
  for (size_t at = first; at < end; at++) writer_copy(writer, unit_statement(writer->unit, at));
}

// Its labels and declarations stay, since debugging information refers to them.
static void write_empty_body(struct writer *writer) {
  for (size_t at = writer->function->header + 1; at < writer->function->end; at++) {
    const struct statement *statement = unit_statement(writer->unit, at);
    if (statement->kind != STATEMENT_INSTRUCTION) writer_copy(writer, statement);
  }
}

// All that lies between the functions' bodies is copied as it stands.
static void write_unit(struct writer *writer, const struct rewrite_options *options) {
  const struct unit *unit = writer->unit;
  struct gaps gaps = writer->analysis->function_gaps;
  bool has_gaps = gaps.instruction.length || gaps.recurses || gaps.launches || gaps.flag_uses;
  if (options->linked && has_gaps) add_kernel_to_manifest(writer, 0, true, gaps);

  helpers_write_preamble(writer, options->standard_calls);
  bool *is_selected = selection_make(unit, options);
  size_t written = unit->preamble;
  LIST_EACH (function, unit->functions) {
    copy_statements(writer, written, function->header + 1);
    writer->function = function;
    bool is_checked = is_selected[function - unit->functions.items];
    if (function->is_kernel) begin_kernel(writer, options, is_checked);
    if (is_checked)
      bodies_write(writer);
    else if (options->empties_unwanted && function->is_kernel)
      write_empty_body(writer);
    else
      copy_statements(writer, function->header + 1, function->end);
    written = function->end;
  }
  copy_statements(writer, written, unit->statements.count);
  free(is_selected);
}

static char *rewrite_unit(const struct unit *unit, const struct rewrite_options *options) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) memory_exhausted();
  struct analysis analysis = analysis_make(unit, options->linked);
  struct writer writer = writer_begin(&analysis, options->state_name, out);
  writer.omits_frequencies = options->standard_calls;
  write_unit(&writer, options);
  writer_end(&writer);
  analysis_free(&analysis);
  if (fclose(out)) memory_exhausted();
  return text;
}

char *rewrite_ptx(struct slice text, const struct rewrite_options *options, struct error *error) {
  struct unit unit;
  char *rewritten = NULL;
  if (unit_parse(&unit, text, error)) {
    unit.gpu = options->gpu;
    rewritten = rewrite_unit(&unit, options);
  }
  unit_free(&unit);
  return rewritten;
}
