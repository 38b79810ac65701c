// Shows what gputally reads from a cubin, and rewrites it. The result goes to standard output.
//
//   cubin_tool describe FILE   its functions, as JSON
//   cubin_tool lines FILE      each instruction's function, offset and locations, from the inside out
//   cubin_tool same FILE       the file, laid out again with no change
//   cubin_tool grow FILE       the file, with every change that grow.h describes
//   cubin_tool manifest FILE   its stored manifest
#include "../read_file.h"
#include "grow.h"

#include "inject/kernels/machine/cubin/lines.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void memory_exhausted(void) { abort(); }

static void print_text(const char *key, const char *text) {
  if (text)
    printf("\"%s\": \"%s\", ", key, text);
  else
    printf("\"%s\": null, ", key);
}

#define PRINT_NUMBER(record, field) printf("\"" #field "\": %u, ", (unsigned)(record)->field)

#define PRINT_LIST(function, field, ...)                                                                     \
  do {                                                                                                       \
    printf("\"" #field "\": [");                                                                             \
    LIST_EACH (item, (function)->field) {                                                                    \
      if (item != (function)->field.items) printf(", ");                                                     \
      printf(__VA_ARGS__);                                                                                   \
    }                                                                                                        \
    printf("], ");                                                                                           \
  } while (0)

static void describe_numbers(const struct cubin_function *function) {
  PRINT_NUMBER(function, is_kernel);
  PRINT_NUMBER(function, registers);
  PRINT_NUMBER(function, register_limit);
  PRINT_NUMBER(function, registers_with_callers);
  PRINT_NUMBER(function, frame_bytes);
  PRINT_NUMBER(function, stack_bytes);
  PRINT_NUMBER(function, max_threads);
  PRINT_NUMBER(function, required_threads);
  PRINT_NUMBER(function, shared_bytes);
  PRINT_NUMBER(function, barriers);
  PRINT_NUMBER(function, uses_clusters);
  PRINT_NUMBER(function, parameters_offset);
  PRINT_NUMBER(function, is_address_taken);
  PRINT_NUMBER(function, may_recurse);
}

static void describe_lists(const struct cubin *cubin, const struct cubin_function *function) {
  PRINT_LIST(function, parameters, "[%u, %u]", item->offset, item->bytes);
  PRINT_LIST(function, shared_variables, "[\"%s\", %u, %u]", item->name, item->offset, item->bytes);
  PRINT_LIST(function, marks, "[%u, %d, %u]", item->offset, item->kind, item->detail);
  PRINT_LIST(function, jumps, "[%u, %u]", item->branch, item->target);
  PRINT_LIST(function, relocations, "[%u, \"%s\"]", item->offset, item->symbol);
  PRINT_LIST(function, inner_functions, "[\"%s\", %u, %u]", item->name, item->offset, item->bytes);
  PRINT_LIST(function, callees, "\"%s\"", cubin->functions.items[*item].name);
  PRINT_LIST(function, kernels, "\"%s\"", cubin->functions.items[*item].name);
  PRINT_LIST(function, external_callees, "\"%s\"", *item);
}

static void describe(const struct cubin *cubin) {
  printf("{");
  PRINT_NUMBER(cubin, architecture);
  PRINT_NUMBER(cubin, is_architecture_specific);
  PRINT_NUMBER(cubin, is_relocatable);
  print_text("unpatchable", cubin->unpatchable);
  printf("\"functions\": {");
  LIST_EACH (function, cubin->functions) {
    printf("%s\n\"%s\": {", function == cubin->functions.items ? "" : ",", function->name);
    print_text("unpatchable", function->unpatchable);
    describe_numbers(function);
    describe_lists(cubin, function);
    printf("\"bytes\": %zu}", function->text.length);
  }
  printf("}}\n");
}

static void print_lines(const struct cubin *cubin) {
  struct manifest manifest = {0};
  struct cubin_lines *lines = cubin_lines_open(cubin, &manifest);
  LIST_EACH (function, cubin->functions) {
    for (uint32_t offset = 0; offset < function->text.length; offset += CUBIN_INSTRUCTION_BYTES) {
      printf("%s\t%u", function->name, offset);
      for (uint32_t number = cubin_location(lines, function, offset); number;) {
        const struct manifest_location *location = &manifest.locations.items[number - 1];
        printf("\t%s|%u|%s", manifest_text(&manifest, location->file), location->line,
               manifest_text(&manifest, location->function));
        number = location->caller;
      }
      printf("\n");
    }
  }
  cubin_lines_close(lines);
  manifest_free(&manifest);
}

static bool print_rewritten(const struct cubin *cubin, bool grows, struct error *error) {
  if (cubin->unpatchable) return error_set(error, "%s", cubin->unpatchable);
  struct cubin_rewrite *rewrite = cubin_rewrite_begin(cubin);
  bool is_made = !grows || grow(rewrite, cubin, error);
  if (is_made) {
    struct unit_code image = cubin_rewrite_finish(rewrite, grows ? GROWN_MANIFEST : NULL);
    fwrite(image.bytes, 1, image.length, stdout);
    free(image.bytes);
  }
  cubin_rewrite_free(rewrite);
  return is_made;
}

static bool run(const char *mode, struct slice image, struct error *error) {
  if (!strcmp(mode, "manifest")) {
    const char *manifest = cubin_stored_manifest(image);
    return manifest ? fputs(manifest, stdout) >= 0 : error_set(error, "it has no manifest");
  }
  struct cubin *cubin = cubin_open(image, error);
  if (!cubin) return false;
  bool has_succeeded = true;
  if (!strcmp(mode, "describe"))
    describe(cubin);
  else if (!strcmp(mode, "lines"))
    print_lines(cubin);
  else
    has_succeeded = print_rewritten(cubin, !strcmp(mode, "grow"), error);
  cubin_close(cubin);
  return has_succeeded;
}

int main(int count, char **arguments) {
  if (count != 3) return 2;
  struct error error = {0};
  struct unit_code file = read_file(arguments[2]);
  bool has_succeeded = run(arguments[1], (struct slice){file.bytes, file.length}, &error);
  if (!has_succeeded) fprintf(stderr, "%s\n", error.message);
  free(file.bytes);
  return has_succeeded ? 0 : 1;
}
