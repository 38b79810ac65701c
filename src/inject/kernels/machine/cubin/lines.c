#include "inject/kernels/machine/cubin/lines.h"

#include "base/text.h"
#include "inject/kernels/machine/cubin/cubin_file.h"
#include "inject/kernels/machine/cubin/line_table.h"

#include <stdlib.h>
#include <string.h>

// A longer chain of callers loses its outer end. Only a damaged table or a cycle of calls has one.
enum { MOST_CALLERS = 256 };

// The calls of one function. Where there is only one, this is its place.
struct calls {
  uint32_t count;
  const struct cubin_function *caller;
  uint32_t offset;
};

struct cubin_lines {
  const struct cubin *cubin;
  struct manifest *manifest;
  struct line_table table;
  struct calls *calls;    // for each function; NULL if there are no lines
  uint32_t *file_texts;   // for each file, its path's number in the manifest, once it has one
  struct table locations; // their numbers in the manifest
};

static void count_calls(struct cubin_lines *lines) {
  const struct cubin *cubin = lines->cubin;
  lines->calls = memory_zeroed(cubin->functions.count * sizeof *lines->calls);
  LIST_EACH (caller, cubin->functions) {
    LIST_EACH (relocation, caller->relocations) {
      const struct cubin_function *callee = relocation->function;
      if (!callee || !cubin_relocation_is_call(relocation)) continue;
      struct calls *calls = &lines->calls[cubin_index_of(cubin, callee)];
      *calls = (struct calls){calls->count + 1, caller, relocation->offset};
    }
  }
}

struct cubin_lines *cubin_lines_open(const struct cubin *cubin, struct manifest *manifest) {
  struct cubin_lines *lines = NEW(struct cubin_lines);
  lines->cubin = cubin;
  lines->manifest = manifest;
  line_table_read(&lines->table, cubin);
  if (!lines->table.index.count) return lines;
  count_calls(lines);
  lines->file_texts = memory_zeroed((lines->table.files.count + 1) * sizeof *lines->file_texts);
  return lines;
}

void cubin_lines_close(struct cubin_lines *lines) {
  if (!lines) return;
  line_table_free(&lines->table);
  table_free(&lines->locations, NULL);
  free(lines->calls);
  free(lines->file_texts);
  free(lines);
}

// A manifest takes a backslash for the start of an escape.
static uint32_t add_text(struct manifest *manifest, const char *text) {
  char *escaped = memory_zeroed(2 * strlen(text) + 1);
  size_t length = 0;
  for (; *text; text++) {
    if (*text == '\\') escaped[length++] = '\\';
    escaped[length++] = *text;
  }
  uint32_t number = manifest_add_text(manifest, (struct slice){escaped, length});
  free(escaped);
  return number;
}

static char *path_of_file(const struct cubin_lines *lines, uint32_t number) {
  const struct line_file *file = &lines->table.files.items[number - 1];
  return file->folder ? text_format("%s/%s", file->folder, file->name) : text_copy(file->name);
}

static uint32_t text_of_file(struct cubin_lines *lines, uint32_t number) {
  if (!number || lines->file_texts[number]) return lines->file_texts[number];
  char *path = path_of_file(lines, number);
  lines->file_texts[number] = add_text(lines->manifest, path);
  free(path);
  return lines->file_texts[number];
}

static const char *name_at(const struct cubin_function *function, uint32_t offset) {
  LIST_EACH (inner, function->inner_functions)
    if (offset >= inner->offset && offset - inner->offset < inner->bytes) return inner->name;
  return function->name;
}

// The instruction's line, and those of its callers, from the inside out.
struct chain {
  struct manifest_location locations[MOST_CALLERS];
  size_t count;
};

static void add_inlined_calls(struct cubin_lines *lines, const struct cubin_function *function,
                              uint32_t offset, struct chain *chain) {
  uint32_t number = line_table_find(&lines->table, (uint32_t)cubin_index_of(lines->cubin, function), offset);
  while (number && chain->count < MOST_CALLERS) {
    const struct line_row *row = &lines->table.rows.items[number - 1];
    const char *name = row->caller ? text_or(row->inlined_function, "") : name_at(function, offset);
    chain->locations[chain->count++] = (struct manifest_location){.function = add_text(lines->manifest, name),
                                                                  .file = text_of_file(lines, row->file),
                                                                  .line = row->line};
    number = row->caller;
  }
}

static uint32_t add_location(struct cubin_lines *lines, struct manifest_location location) {
  void **slot = table_slot(&lines->locations, &location, sizeof location);
  if (!*slot) {
    *LIST_ADD(lines->manifest->locations) = location;
    *slot = (void *)lines->manifest->locations.count;
  }
  return (uint32_t)(uintptr_t)*slot;
}

bool cubin_lines_exist(const struct cubin_lines *lines) { return lines && lines->calls; }

bool cubin_counts_as_inlined(const struct cubin_lines *lines, const struct cubin_function *function) {
  return lines->calls[cubin_index_of(lines->cubin, function)].count == 1 && !function->is_address_taken &&
         !function->may_recurse;
}

uint32_t cubin_location(struct cubin_lines *lines, const struct cubin_function *function, uint32_t offset) {
  if (!lines->calls) return 0;
  struct chain chain;
  chain.count = 0;
  // The compiler's own functions, such as that for an atomic under -G, have no lines, but their callers do.
  for (unsigned depth = 0; depth < MOST_CALLERS; depth++) {
    add_inlined_calls(lines, function, offset, &chain);
    if (!cubin_counts_as_inlined(lines, function)) break;
    const struct calls *calls = &lines->calls[cubin_index_of(lines->cubin, function)];
    function = calls->caller;
    offset = calls->offset;
  }
  uint32_t number = 0;
  while (chain.count) {
    struct manifest_location location = chain.locations[--chain.count];
    location.caller = number;
    number = add_location(lines, location);
  }
  return number;
}

bool cubin_lines_all_pass(const struct cubin_lines *lines, const struct cubin_function *function,
                          uint32_t offset, bool (*passes)(struct slice path)) {
  if (!lines->calls) return false;
  uint32_t number = line_table_find(&lines->table, (uint32_t)cubin_index_of(lines->cubin, function), offset);
  bool have_passed = number != 0;
  for (unsigned depth = 0; number && have_passed && depth < MOST_CALLERS; depth++) {
    const struct line_row *row = &lines->table.rows.items[number - 1];
    if (!row->file) return false;
    char *path = path_of_file(lines, row->file);
    have_passed = passes((struct slice){path, strlen(path)});
    free(path);
    number = row->caller;
  }
  return have_passed;
}
