#include "inject/kernels/ptx/rewrite.h"

#include "inject/kernels/ptx/bodies.h"
#include "inject/kernels/ptx/helpers.h"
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
  };
  *LIST_ADD(writer->manifest.kernels) = kernel;
}

// The checks need registers, and a kernel that takes too many no longer launches. Launch bounds keep the size
// of a thread block possible, but not how many fit at once,
// which matters to a kernel that synchronises its grid.
static void put_register_limit(struct writer *writer, const struct rewrite_options *options, const char *name,
                               bool synchronises_grid) {
  const struct function *kernel = writer->function;
  if (!options->register_limit || kernel->limits_registers) return;
  if (kernel->has_launch_bounds && options->standard_calls && !synchronises_grid) return;
  unsigned limit = options->register_limit(options->data, name);
  if (!limit && !kernel->has_launch_bounds) limit = REGISTERS_FOR_ANY_THREAD_BLOCK;
  if (limit) writer_put(writer, ".maxnreg %u", limit);
}

// Adds the kernel to the manifest, and ends its header. False if its body is to stay as it is.
static bool begin_kernel(struct writer *writer, const struct rewrite_options *options) {
  uint32_t name_number = manifest_add_text(&writer->manifest, writer->function->name);
  const char *name = manifest_text(&writer->manifest, name_number);
  struct gaps gaps = gaps_of_kernel(writer->analysis, writer->function);
  bool is_wanted = !options->wants || options->wants(options->data, name);
  // The functions that it calls are checked even if the kernel itself is not.
  if (is_wanted || gaps.calls) put_register_limit(writer, options, name, gaps.synchronises_grid);
  add_kernel_to_manifest(writer, name_number, is_wanted, gaps);
  return is_wanted;
}

static void copy_statements(struct writer *writer, size_t first, size_t end) {
  for (size_t at = first; at < end; at++) writer_copy(writer, unit_statement(writer->unit, at));
}

// All that lies between the functions' bodies is copied as it stands.
static void write_unit(struct writer *writer, const struct rewrite_options *options) {
  const struct unit *unit = writer->unit;
  struct gaps gaps = writer->analysis->function_gaps;
  bool has_gaps = gaps.instruction.length || gaps.recurses || gaps.launches;
  if (options->linked && has_gaps) add_kernel_to_manifest(writer, 0, true, gaps);

  helpers_write_preamble(writer, options->standard_calls);
  size_t written = unit->preamble;
  LIST_EACH (function, unit->functions) {
    copy_statements(writer, written, function->header + 1);
    writer->function = function;
    if (!function->is_kernel || begin_kernel(writer, options))
      bodies_write(writer);
    else
      copy_statements(writer, function->header + 1, function->end);
    written = function->end;
  }
  copy_statements(writer, written, unit->statements.count);
}

static char *rewrite_unit(const struct unit *unit, const struct rewrite_options *options) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) memory_exhausted();
  struct analysis analysis = analysis_make(unit, options->linked);
  struct writer writer = writer_begin(&analysis, options->state_name, out);
  write_unit(&writer, options);
  writer_end(&writer);
  analysis_free(&analysis);
  if (fclose(out)) memory_exhausted();
  return text;
}

char *rewrite_ptx(struct slice text, const struct rewrite_options *options, struct error *error) {
  struct unit unit;
  char *rewritten = NULL;
  if (unit_parse(&unit, text, error)) rewritten = rewrite_unit(&unit, options);
  unit_free(&unit);
  return rewritten;
}
