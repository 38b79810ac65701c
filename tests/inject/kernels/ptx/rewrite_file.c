// Rewrites a file of PTX, or the PTX for sm_90 in a fatbin, or the first in an OpenMP image, to standard
// output. usage: rewrite_file same|whole|standard|linked FILE, where "same" prints what was parsed with
// nothing added; or rewrite_file shadow, for the checker's own kernels. A mode such as sm_80 is "whole" for
// that GPU.
#include "inject/kernels/ptx/listings.h"
#include "inject/kernels/ptx/rewrite.h"
#include "inject/kernels/ptx/unit.h"
#include "inject/kernels/shadow/embedded.h"
#include "runtimes/cuda/fatbin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void memory_exhausted(void) { abort(); }

static unsigned limit_registers(void *data, const char *kernel) {
  (void)data, (void)kernel;
  return 64;
}

static bool print_same(struct slice text, struct error *error) {
  struct unit unit;
  bool parsed = unit_parse(&unit, text, error);
  LIST_EACH (statement, unit.statements) printf("%.*s", SLICE_FORMAT(statement->text));
  unit_free(&unit);
  return parsed;
}

static bool print_and_free(char *text) {
  bool printed = text && fputs(text, stdout) >= 0;
  free(text);
  return printed;
}

static bool print_file(const char *mode, struct slice text, struct error *error) {
  char *ptx = NULL;
  if (image_form_of(text.text, text.length) == IMAGE_FATBIN) {
    enum ptx_search found = fatbin_find_ptx(image_extent(text.text, text.length), 90, &ptx, error);
    if (found == PTX_ABSENT) return error_set(error, "no PTX");
    if (found == PTX_FOR_ANOTHER_GPU) return error_set(error, "PTX for another GPU");
    if (found == PTX_UNREADABLE) return false;
    text = (struct slice){ptx, strlen(ptx)};
  }
  if (image_form_of(text.text, text.length) == IMAGE_ELF) {
    listings texts = listings_of_openmp_image(image_extent(text.text, text.length));
    for (size_t i = 1; i < texts.count; i++) free(texts.items[i]);
    ptx = texts.count ? texts.items[0] : NULL;
    free(texts.items);
    if (!ptx) return error_set(error, "no PTX");
    text = (struct slice){ptx, strlen(ptx)};
  }
  bool linked = !strcmp(mode, "linked");
  struct rewrite_options options = {"state", linked, !strcmp(mode, "standard"),
                                    .register_limit = linked ? NULL : limit_registers};
  if (!strncmp(mode, "sm_", 3)) options.gpu = (unsigned)strtoul(mode + 3, NULL, 10);
  bool printed =
      !strcmp(mode, "same") ? print_same(text, error) : print_and_free(rewrite_ptx(text, &options, error));
  free(ptx);
  return printed;
}

int main(int argc, char **argv) {
  if (argc == 2) return fputs(embedded_shadow_module, stdout) < 0;
  FILE *file = argc == 3 ? fopen(argv[2], "rb") : NULL;
  if (!file) return 2;
  LIST(char) content = {0};
  for (int byte; (byte = getc(file)) != EOF;) *LIST_ADD(content) = (char)byte;
  fclose(file);
  struct error error;
  bool printed =
      print_file(argv[1], (struct slice){content.count ? content.items : "", content.count}, &error);
  if (!printed) fprintf(stderr, "%s\n", error.message);
  free(content.items);
  return !printed;
}
