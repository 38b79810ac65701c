// The libFuzzer target for all that reads a program's device code. The input's form picks the reader.
#include "inject/kernels/ptx/listings.h"
#include "inject/kernels/ptx/rewrite.h"
#include "inject/kernels/ptx/unit.h"
#include "inject/kernels/shadow/manifest.h"
#include "runtimes/cuda/cubin.h"
#include "runtimes/cuda/fatbin.h"

#include <stdlib.h>
#include <string.h>

void memory_exhausted(void) { abort(); }

static void require(bool condition) {
  if (!condition) abort();
}

static void require_round_trip(const struct unit *unit, struct slice text) {
  size_t length = 0;
  LIST_EACH (statement, unit->statements) {
    require(statement->text.text == text.text + length);
    length += statement->text.length;
  }
  require(length == text.length);
}

// Whatever parses must be rewritten, with a manifest that can be read back.
static void try_text(struct slice text) {
  struct unit unit;
  struct error error;
  bool parsed = unit_parse(&unit, text, &error);
  if (parsed) require_round_trip(&unit, text);
  unit_free(&unit);
  if (!parsed) return;
  struct rewrite_options options = {.state_name = "state", .linked = text.length % 2};
  char *rewritten = rewrite_ptx(text, &options, &error);
  struct manifest manifest;
  require(rewritten && manifest_read(&manifest, rewritten));
  manifest_free(&manifest);
  free(rewritten);
}

static void try_fatbin(struct slice image) {
  char *ptx = NULL;
  struct error error;
  require((fatbin_find_ptx(image, 90, &ptx, &error) == PTX_FOUND) == (ptx != NULL));
  free(ptx);
  size_t bytes;
  free(fatbin_find_cubin(image, 90, &bytes));
}

static void require_name(const char *kernel, unsigned registers, void *image) {
  (void)registers;
  require(strlen(kernel) < ((struct slice *)image)->length);
}

static void try_cubin(struct slice image) {
  cubin_list_kernels(image, require_name, &image);
  listings texts = listings_of_openmp_image(image);
  LIST_EACH (text, texts) free(*text);
  free(texts.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  struct slice image = image_extent(data, bytes);
  switch (image_form_of(data, bytes)) {
  case IMAGE_TEXT: try_text(image); break;
  case IMAGE_FATBIN: try_fatbin(image); break;
  case IMAGE_ELF: try_cubin(image); break;
  case IMAGE_WRAPPER: break;
  }
  return 0;
}
