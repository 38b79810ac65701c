// The patcher of machine code as the host sees it.
#include "inject/kernels/shadow/instrumenter.h"

#include "inject/kernels/machine/cubin/rewrite.h"
#include "runtimes/cuda/cuda_abi.h"

static struct unit_code instrument(struct slice cubin, const struct instrument_options *options,
                                   struct error *error) {
  (void)cubin;
  (void)options;
  error_set(error, "this build cannot patch machine code");
  return (struct unit_code){0};
}

static bool read_manifest(struct unit_code instrumented, struct manifest *manifest) {
  (void)instrumented;
  *manifest = (struct manifest){0};
  return false;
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
