#include "inject/kernels/ptx/analysis.h"

#include "base/text.h"
#include "inject/kernels/ptx/alignments.h"
#include "inject/kernels/ptx/blame.h"
#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/frames.h"
#include "inject/kernels/ptx/loops.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/regions.h"
#include "inject/kernels/ptx/uses.h"

#include <fnmatch.h>
#include <stdlib.h>

// Offload code is recognised by the names that GCC, LLVM and NVIDIA's HPC compilers give to its kernels.
static void find_offload(struct analysis *analysis) {
  static const char *const patterns[] = {"*$_omp_fn$*", "__omp_offloading*", "nvkernel_*", "*[0-9]_gpu",
                                         "*[0-9]_gpu_*"};
  LIST_EACH (function, analysis->unit->functions) {
    char *name = text_format("%.*s", SLICE_FORMAT(function->name));
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
      if (fnmatch(patterns[i], name, 0) == 0) analysis->is_offload = true;
    free(name);
  }
}

typedef void analysis_pass(struct analysis *analysis);

// They run in this order. Each may read what those before it have found.
static analysis_pass *const PASSES[] = {
    // The shape of the code.
    find_offload,
    loops_find_depths,
    calls_find_only_calls,
    // What each register holds.
    values_find_definitions,
    values_find_fixed_addresses,
    values_find_roundings,
    alignments_find,
    frames_find_arrays,
    frames_find_saved_registers,
    regions_find,
    uses_find,
    roots_find,
    blame_find_taints,
    // What is to be checked, and what cannot be.
    accesses_find,
    barriers_plan,
    gaps_find,
    payloads_find_hidden_stores,
};

struct analysis analysis_make(const struct unit *unit, bool is_linked) {
  struct analysis analysis = {.unit = unit, .is_linked = is_linked, .values = values_make(unit)};
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) PASSES[i](&analysis);
  return analysis;
}

void analysis_free(struct analysis *analysis) {
  free(analysis->loop_depths);
  free(analysis->only_calls);
  values_free(&analysis->values);
  free(analysis->provenances);
  free(analysis->taints);
  accesses_free(&analysis->accesses);
  free(analysis->barriers);
}
