// The PTX rewriter as the host sees it.
#include "inject/kernels/shadow/instrumenter.h"

#include "inject/kernels/ptx/listings.h"
#include "inject/kernels/ptx/rewrite.h"
#include "runtimes/cuda/cuda_abi.h"

#include <stdlib.h>
#include <string.h>

static struct unit_code instrument(struct slice ptx, const struct instrument_options *options,
                                   struct error *error) {
  struct rewrite_options rewrite = {
      .state_name = options->state_name,
      .linked = options->linked,
      .standard_calls = options->is_retry,
      .empties_unwanted = options->is_trial,
      .wants = options->wants,
      .register_limit = options->register_limit,
      .data = options->data,
      .gpu = options->gpu,
  };
  char *text = rewrite_ptx(ptx, &rewrite, error);
  if (!text) return (struct unit_code){0};
  return (struct unit_code){text, strlen(text)};
}

static bool read_manifest(struct unit_code instrumented, struct manifest *manifest) {
  return manifest_read(manifest, instrumented.bytes);
}

static unit_code_list recover_from_cubin(struct slice cubin) {
  unit_code_list units = {0};
  listings texts = listings_of_openmp_image(cubin);
  LIST_EACH (text, texts) *LIST_ADD(units) = (struct unit_code){*text, strlen(*text)};
  free(texts.items);
  return units;
}

const struct instrumenter ptx_instrumenter = {
    .name = "PTX",
    .code_type = ABI_INPUT_PTX,
    .instrument = instrument,
    .read_manifest = read_manifest,
    .recover_from_cubin = recover_from_cubin,
};
