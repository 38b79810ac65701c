// What the host must know of a GPU before it has machine code patched for it.
#include "inject/kernels/machine/isa/architectures.h"
#include "inject/kernels/machine/routines/routines.h"
#include "inject/kernels/shadow/instrumenter.h"

struct machine_code_support machine_code_support_for(unsigned gpu) {
  const struct architecture *architecture = architecture_find(gpu);
  if (!architecture) return (struct machine_code_support){0};
  return (struct machine_code_support){.is_known = true, .has_run_on_card = architecture->has_run_on_card};
}

struct routines_source machine_code_routines_for(unsigned gpu, struct slice cubin) {
  const struct architecture *architecture = architecture_find(gpu);
  bool with_copies = routines_need_copies(cubin, architecture);
  return (struct routines_source){routines_source(architecture, with_copies), ROUTINES_ASSEMBLER_OPTIONS};
}
