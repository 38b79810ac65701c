#include "inject/kernels/ptx/writer.h"

#include "base/text.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FRAMES = 64, MOST_FORMAT_BYTES = 256 };

static void find_callers(struct writer *writer) {
  const struct unit *unit = writer->unit;
  size_t *mentions = memory_zeroed(unit->functions.count * sizeof *mentions);
  LIST_EACH (reference, unit->references)
    if (unit->names.items[*reference].function) mentions[unit->names.items[*reference].function - 1]++;
  LIST_EACH (statement, unit->statements) {
    const struct name *callee = statement_is(statement, "call") ? unit_callee(unit, statement) : NULL;
    if (callee && callee->function && mentions[callee->function - 1] == 1)
      writer->callers[callee->function - 1] = statement;
  }
  free(mentions);
}

// By the names that GCC, LLVM and NVIDIA's HPC compilers give to their kernels.
static bool is_offload(const struct unit *unit) {
  static const char *const patterns[] = {"*$_omp_fn$*", "__omp_offloading*", "nvkernel_*", "*[0-9]_gpu",
                                         "*[0-9]_gpu_*"};
  bool found = false;
  LIST_EACH (function, unit->functions) {
    char *name = text_format("%.*s", SLICE_FORMAT(function->name));
    for (size_t i = 0; i < COUNT_OF(patterns); i++) found |= !fnmatch(patterns[i], name, 0);
    free(name);
  }
  return found;
}

void writer_begin(struct writer *writer, const struct unit *unit, const char *state_name, bool linked,
                  FILE *out) {
  *writer = (struct writer){.unit = unit,
                            .values = values_analyse(unit),
                            .state_name = state_name,
                            .out = out,
                            .places = memory_zeroed(unit->lines.all.count * sizeof *writer->places),
                            .callers = memory_zeroed(unit->functions.count * sizeof(struct statement *)),
                            .marks = memory_zeroed(unit->names.count * sizeof *writer->marks)};
  writer->roots = roots_analyse(unit, &writer->values, linked);
  writer->is_offload = is_offload(unit);
  find_callers(writer);
}

void writer_end(struct writer *writer) {
  manifest_write(&writer->manifest, writer->out);
  manifest_free(&writer->manifest);
  roots_free(&writer->roots);
  values_free(&writer->values);
  free(writer->places);
  free(writer->callers);
  free(writer->marks);
}

void writer_put(struct writer *writer, const char *format, ...) {
  static const char prefix[] = "%%gt_";
  char whole[MOST_FORMAT_BYTES * sizeof prefix] = "\n\t", *out = whole + 2;
  for (const char *in = format; *in && in < format + MOST_FORMAT_BYTES; in++)
    out = *in == '#' ? mempcpy(out, prefix, strlen(prefix)) : mempcpy(out, in, 1);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(writer->out, whole, arguments);
  va_end(arguments);
}

void writer_put_guard(struct writer *writer, const struct statement *statement, const char *predicate) {
  if (statement->guard)
    writer_put(writer, "and.pred #%s, #%s, %.*s;", predicate, predicate, SLICE_FORMAT(statement->guard_text));
}

struct statement writer_put_condition(struct writer *writer, const struct statement *statement,
                                      const char *predicate) {
  struct statement rest = *statement;
  writer_put_guard(writer, statement, predicate);
  writer_put(writer, "@#%s ", predicate);
  rest.text = (struct slice){rest.word.text, rest.text.length - (size_t)(rest.word.text - rest.text.text)};
  return rest;
}

void writer_put_frequency(struct writer *writer, const struct statement *near, enum frequency frequency) {
  enum { FIRST_VERSION = 90, DEEPEST_LOOP = 3, BITS_OF_A_LOOP = 3, BITS_OF_A_STEP = 7 };
  int depth = writer->roots.loop_depths[near - writer->unit->statements.items];
  unsigned bits = BITS_OF_A_STEP * frequency + BITS_OF_A_LOOP * (depth < DEEPEST_LOOP ? depth : DEEPEST_LOOP);
  if (writer->unit->version >= FIRST_VERSION)
    writer_put(writer, ".pragma \"frequency %u\";", frequency ? 1u << bits : 1);
}

void writer_copy(struct writer *writer, const struct statement *statement) {
  fwrite(statement->text.text, 1, statement->text.length, writer->out);
}

void writer_copy_with(struct writer *writer, const struct statement *statement, struct slice part,
                      const char *replacement) {
  const char *start = statement->text.text, *rest = part.text + part.length;
  fprintf(writer->out, "%.*s%s%.*s", (int)(part.text - start), start, replacement,
          (int)(start + statement->text.length - rest), rest);
}

// A function that is called from one place only is as good as inlined there. That finds the user's line in a
// -G build, where even atomicAdd is a call.
static uint32_t place_of(struct writer *writer, uint32_t number, size_t depth) {
  if (!number || depth == MOST_FRAMES) return 0;
  if (writer->places[number]) return writer->places[number];
  const struct lines *lines = &writer->unit->lines;
  const struct line *line = &lines->all.items[number];
  const struct statement *call = writer->callers[line->function];
  struct slice function = line->label.length ? lines_inlined_function(lines, line)
                                             : writer->unit->functions.items[line->function].name;
  struct manifest_place place = {.caller = place_of(writer,
                                                    line->inlined_at ? line->inlined_at
                                                    : call           ? call->line
                                                                     : 0,
                                                    depth + 1),
                                 .function = manifest_add_text(&writer->manifest, function),
                                 .file = manifest_add_text(&writer->manifest, lines_path(lines, line)),
                                 .line = (uint32_t)line->number};
  *LIST_ADD(writer->manifest.places) = place;
  return writer->places[number] = (uint32_t)writer->manifest.places.count;
}

uint32_t writer_add_site(struct writer *writer, const struct statement *statement,
                         struct manifest_site site) {
  site.place = place_of(writer, statement->line, 0);
  if (writer->function->is_kernel) site.kernel = manifest_add_text(&writer->manifest, writer->function->name);
  *LIST_ADD(writer->manifest.sites) = site;
  return (uint32_t)writer->manifest.sites.count - 1;
}
