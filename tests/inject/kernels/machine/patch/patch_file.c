// Patches cubins as the checker does.
//
//   patch_file source SM [CUBIN]           prints the PTX of the routines for sm_SM, or of those it needs
//   patch_file patch ROUTINES CUBIN OUT    writes the patched cubin, and prints its manifest
//   patch_file count ROUTINES CUBIN...     prints why kernels are left unchanged, and how many are not
#include "../read_file.h"
#include "base/text.h"
#include "inject/kernels/host/registers.h"
#include "inject/kernels/machine/routines/routines.h"
#include "inject/kernels/shadow/instrumenter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void memory_exhausted(void) { abort(); }

struct totals {
  size_t kernels, checked, with_gaps, sites, old_bytes, new_bytes;
};

static unsigned limit_registers(void *limits, const char *kernel) {
  return registers_limit_of(limits, kernel);
}

// Ends the program if the cubin as a whole is refused.
static struct unit_code patch(struct unit_code routines, const char *path, struct manifest *manifest,
                              struct totals *totals) {
  struct unit_code original = read_file(path);
  struct slice image = {original.bytes, original.length};
  struct register_limits limits = registers_read_limits(image);
  struct instrument_options options = {
      .state_name = "state",
      .routines = {routines.bytes, routines.length},
      .register_limit = limit_registers,
      .data = &limits,
  };
  struct error error = {"it has no manifest"};
  struct unit_code patched = machine_code_instrumenter.instrument(image, &options, &error);
  if (!patched.bytes || !machine_code_instrumenter.read_manifest(patched, manifest)) {
    fprintf(stderr, "%s: %s\n", path, error.message);
    exit(1);
  }
  totals->old_bytes += original.length;
  totals->new_bytes += patched.length;
  registers_free(&limits);
  free(original.bytes);
  return patched;
}

static bool write_patched(struct unit_code routines, const char *path, const char *result) {
  struct manifest manifest;
  struct unit_code patched = patch(routines, path, &manifest, &(struct totals){0});
  manifest_write(&manifest, stdout);
  FILE *out = fopen(result, "wb");
  bool is_written = out && fwrite(patched.bytes, 1, patched.length, out) == patched.length;
  if (out && fclose(out)) is_written = false;
  manifest_free(&manifest);
  free(patched.bytes);
  return is_written;
}

static void count(struct unit_code routines, const char *path, struct totals *totals) {
  struct manifest manifest;
  free(patch(routines, path, &manifest, totals).bytes);
  totals->sites += manifest.sites.count;
  LIST_EACH (kernel, manifest.kernels) {
    const char *name = manifest_text(&manifest, kernel->name);
    totals->kernels++;
    totals->checked += kernel->is_checked;
    totals->with_gaps += kernel->unchecked_instruction != 0;
    if (!kernel->is_checked)
      printf("unchanged\t%s\t%s\t%s\n", manifest_text(&manifest, kernel->why_unchecked), path, name);
    if (kernel->unchecked_instruction)
      printf("partly\t%s\t%s\t%s\n", manifest_text(&manifest, kernel->unchecked_instruction), path, name);
  }
  manifest_free(&manifest);
}

static bool print_source(unsigned gpu, const char *cubin_path) {
  const struct architecture *architecture = architecture_find(gpu);
  if (!architecture) return false;
  struct slice source = routines_source(architecture, true);
  if (cubin_path) {
    struct unit_code cubin = read_file(cubin_path);
    source = machine_code_routines_for(gpu, (struct slice){cubin.bytes, cubin.length}).ptx;
    free(cubin.bytes);
  }
  return printf("%.*s", SLICE_FORMAT(source)) >= 0;
}

int main(int argc, char **argv) {
  if ((argc == 3 || argc == 4) && !strcmp(argv[1], "source"))
    return !print_source((unsigned)strtoul(argv[2], NULL, 10), argv[3]);
  bool patches = argc == 5 && !strcmp(argv[1], "patch");
  if (!patches && (argc < 4 || strcmp(argv[1], "count") != 0)) return 2;
  struct unit_code routines = read_file(argv[2]);
  bool is_done = true;
  if (patches) {
    is_done = write_patched(routines, argv[3], argv[4]);
  } else {
    struct totals totals = {0};
    for (int i = 3; i < argc; i++) count(routines, argv[i], &totals);
    printf(
        "%zu of %zu kernels are patched or have nothing to check, %zu of them in part; %zu sites; %zu bytes "
        "became %zu\n",
        totals.checked, totals.kernels, totals.with_gaps, totals.sites, totals.old_bytes, totals.new_bytes);
  }
  free(routines.bytes);
  return !is_done;
}
