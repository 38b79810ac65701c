// The libFuzzer target for the reader and writer of cubins. Whatever opens must give lines that a manifest
// takes, and whatever can be patched must open again afterwards, with the same functions.
#include "grow.h"

#include "inject/kernels/machine/cubin/lines.h"

#include <stdlib.h>
#include <string.h>

void memory_exhausted(void) { abort(); }

static void require(bool condition) {
  if (!condition) abort();
}

static void require_offsets_in_text(const struct cubin_function *function) {
  size_t bytes = function->text.length;
  LIST_EACH (mark, function->marks) require(mark->offset < bytes);
  LIST_EACH (jump, function->jumps) require(jump->branch < bytes && jump->target < bytes);
  LIST_EACH (relocation, function->relocations) require(relocation->offset < bytes);
  LIST_EACH (inner, function->inner_functions) require((size_t)inner->offset + inner->bytes <= bytes);
}

static void try_lines(const struct cubin *cubin) {
  struct manifest manifest = {0};
  struct cubin_lines *lines = cubin_lines_open(cubin, &manifest);
  LIST_EACH (function, cubin->functions)
    for (uint32_t offset = 0; offset < function->text.length; offset += 8 * CUBIN_INSTRUCTION_BYTES)
      require(cubin_location(lines, function, offset) <= manifest.locations.count);
  cubin_lines_close(lines);

  char *text = NULL;
  size_t length = 0;
  FILE *out = open_memstream(&text, &length);
  manifest_write(&manifest, out);
  fclose(out);
  manifest_free(&manifest);
  require(manifest_read(&manifest, text));
  manifest_free(&manifest);
  free(text);
}

static void require_same_functions(const struct cubin *cubin, struct slice image) {
  struct error error;
  struct cubin *grown = cubin_open(image, &error);
  require(grown && grown->functions.count == cubin->functions.count);
  for (size_t i = 0; i < cubin->functions.count; i++) {
    const struct cubin_function *before = &cubin->functions.items[i];
    const struct cubin_function *after = &grown->functions.items[i];
    require(!strcmp(before->name, after->name) && before->relocations.count == after->relocations.count);
    require(before->unpatchable || after->text.length >= 2 * before->text.length);
  }
  cubin_close(grown);
}

static void try_rewriting(const struct cubin *cubin) {
  struct error error;
  struct cubin_rewrite *rewrite = cubin_rewrite_begin(cubin);
  if (grow(rewrite, cubin, &error)) {
    struct unit_code code = cubin_rewrite_finish(rewrite, GROWN_MANIFEST);
    struct slice image = {code.bytes, code.length};
    const char *manifest = cubin_stored_manifest(image);
    require(manifest && !strcmp(manifest, GROWN_MANIFEST));
    require_same_functions(cubin, image);
    free(code.bytes);
  }
  cubin_rewrite_free(rewrite);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  struct slice image = {(const char *)data, bytes};
  struct error error = {0};
  (void)cubin_stored_manifest(image);
  struct cubin *cubin = cubin_open(image, &error);
  require(cubin || error.message[0]);
  if (!cubin) return 0;
  LIST_EACH (function, cubin->functions) require_offsets_in_text(function);
  try_lines(cubin);
  if (!cubin->unpatchable) try_rewriting(cubin);
  cubin_close(cubin);
  return 0;
}
