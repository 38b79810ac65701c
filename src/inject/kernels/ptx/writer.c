#include "inject/kernels/ptx/writer.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/dead_loops.h"
#include "inject/kernels/ptx/loops.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MOST_FORMAT_BYTES = 256 };
enum { FIRST_VERSION_WITH_FREQUENCIES = 90, FIRST_ARCHITECTURE_WITH_READ_ONLY_LOADS = 35 };

struct writer writer_begin(const struct analysis *analysis, const char *state_name, FILE *out) {
  const struct unit *unit = analysis->unit;
  return (struct writer){
      .analysis = analysis,
      .unit = unit,
      .state_name = state_name,
      .out = out,
      .locations = memory_zeroed(unit->lines.all.count * sizeof(uint32_t)),
      .marks.by_name = memory_zeroed(unit->names.count * sizeof(uint32_t)),
  };
}

void writer_end(struct writer *writer) {
  manifest_write(&writer->manifest, writer->out);
  manifest_free(&writer->manifest);
  free(writer->locations);
  free(writer->marks.by_name);
}

// Expands each "#" of the format, and prints the result after `start`.
__attribute__((format(printf, 3, 0))) static void print_expanded(FILE *out, const char *start,
                                                                 const char *format, va_list arguments) {
  static const char prefix[] = "%%gt_";
  ASSERT_OR_RETURN(strlen(format) < MOST_FORMAT_BYTES);
  char expanded[MOST_FORMAT_BYTES * sizeof prefix];
  char *end = stpcpy(expanded, start);
  for (const char *in = format; *in; in++) {
    if (*in == '#')
      end = stpcpy(end, prefix);
    else
      *end++ = *in;
  }
  *end = '\0';
  vfprintf(out, expanded, arguments);
}

void writer_put(struct writer *writer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_expanded(writer->out, "\n\t", format, arguments);
  va_end(arguments);
}

void writer_append(struct writer *writer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_expanded(writer->out, "", format, arguments);
  va_end(arguments);
}

uint32_t writer_new_label(struct writer *writer) { return writer->label_count++; }

void writer_put_guard(struct writer *writer, const struct statement *statement, const char *predicate) {
  if (statement->guard)
    writer_put(writer, "and.pred #%s, #%s, %.*s;", predicate, predicate, SLICE_FORMAT(statement->guard_text));
}

void writer_copy(struct writer *writer, const struct statement *statement) {
  fwrite(statement->text.text, 1, statement->text.length, writer->out);
}

void writer_copy_with(struct writer *writer, const struct statement *statement, struct slice part,
                      const char *replacement) {
  ASSERT_OR_RETURN(part.text >= statement->text.text && slice_end(part) <= slice_end(statement->text));
  struct slice before = slice_between(statement->text.text, part.text);
  struct slice after = slice_between(slice_end(part), slice_end(statement->text));
  fprintf(writer->out, "%.*s%s%.*s", SLICE_FORMAT(before), replacement, SLICE_FORMAT(after));
}

struct statement writer_put_condition(struct writer *writer, const struct statement *statement,
                                      const char *predicate) {
  writer_put_guard(writer, statement, predicate);
  writer_put(writer, "@#%s ", predicate);
  struct statement rest = *statement;
  rest.text = slice_between(statement->word.text, slice_end(statement->text));
  return rest;
}

// Each loop is taken to run 8 times, up to three levels deep, and one batch in 128 to take its detour.
static unsigned estimated_runs(enum frequency frequency, int loop_depth) {
  unsigned turns = 1u << 3 * MIN(loop_depth, 3);
  switch (frequency) {
  case FREQUENCY_USUAL: return turns * 128 * 128;
  case FREQUENCY_ON_DETOUR: return turns * 128;
  case FREQUENCY_ON_FAULT: break;
  }
  return 1;
}

void writer_put_frequency(struct writer *writer, const struct statement *near, enum frequency frequency) {
  if (writer->unit->version < FIRST_VERSION_WITH_FREQUENCIES) return;
  if (writer->omits_frequencies || dead_loops_may_affect(writer->analysis, writer->function)) return;
  unsigned runs = estimated_runs(frequency, loops_depth(writer->analysis, near));
  writer_put(writer, ".pragma \"frequency %u\";", runs);
}

const char *writer_read_only(const struct writer *writer) {
  return writer->unit->architecture >= FIRST_ARCHITECTURE_WITH_READ_ONLY_LOADS ? ".nc" : "";
}
