// The patcher of machine code as the host sees it.
#include "inject/kernels/shadow/instrumenter.h"

#include "inject/kernels/machine/patch/patch.h"
#include "runtimes/cuda/cuda_abi.h"

#include <stdlib.h>

static enum scratch_source scratch_source(void) {
  const char *choice = getenv("GPUTALLY_SCRATCH");
  if (choice && !strcmp(choice, "new")) return SCRATCH_NEVER_DEAD;
  if (choice && !strcmp(choice, "spilled")) return SCRATCH_ONLY_SPILLED;
  return SCRATCH_ANY;
}

static struct unit_code instrument(struct slice cubin, const struct instrument_options *options,
                                   struct error *error) {
  return patch_cubin(cubin, options, scratch_source(), error);
}

static bool read_manifest(struct unit_code instrumented, struct manifest *manifest) {
  const char *text = cubin_stored_manifest((struct slice){instrumented.bytes, instrumented.length});
  return manifest_read(manifest, text ? text : "");
}

static unit_code_list recover_from_cubin(struct slice cubin) {
  (void)cubin;
  return (unit_code_list){0};
}

const struct instrumenter machine_code_instrumenter = {
    .name = "machine code",
    .code_type = ABI_INPUT_CUBIN,
    .instrument = instrument,
    .read_manifest = read_manifest,
    .recover_from_cubin = recover_from_cubin,
};
