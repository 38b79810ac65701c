#include "inject/kernels/ptx/analysis.h"

#include "base/text.h"
#include "inject/kernels/ptx/alignments.h"
#include "inject/kernels/ptx/blame.h"
#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/dead_loops.h"
#include "inject/kernels/ptx/frames.h"
#include "inject/kernels/ptx/loops.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/regions.h"
#include "inject/kernels/ptx/uses.h"

#include <fnmatch.h>
#include <stdlib.h>

// NVIDIA's HPC compilers add the construct's line and "_gpu" to the name of its function, or for
// OpenMP put "nvkernel_" before it.
static bool is_named_by_hpc_compiler(const char *name) {
  static const char *const patterns[] = {"?*_+([0-9])_gpu", "?*_+([0-9])_gpu__red", "nvkernel_*"};
  for (size_t i = 0; i < COUNT_OF(patterns); i++)
    if (fnmatch(patterns[i], name, FNM_EXTMATCH) == 0) return true;
  return false;
}

static bool is_from_cuda_source(const struct unit *unit, const struct function *function) {
  STATEMENT_EACH (statement, unit, function) {
    if (!statement->line) continue;
    struct slice path = lines_path(&unit->lines, &unit->lines.all.items[statement->line]);
    if (slice_has(path, "cu cuh")) return true;
  }
  return false;
}

// GCC and LLVM give their constructs names that programs may not use. A program may use a name like those of
// NVIDIA's compilers, though only outside C++, whose names end in their parameters.
static void find_offload(struct analysis *analysis) {
  LIST_EACH (function, analysis->unit->functions) {
    if (slice_contains(function->name, "$_omp_fn$") || slice_starts_with(function->name, "__omp_offloading"))
      analysis->is_offload = true;
    if (!function->is_kernel) continue;
    char *name = text_format("%.*s", SLICE_FORMAT(function->name));
    if (is_named_by_hpc_compiler(name) && !is_from_cuda_source(analysis->unit, function))
      analysis->is_offload = true;
    free(name);
  }
}

static void find_stores_to_shared(struct analysis *analysis) {
  LIST_EACH (function, analysis->unit->functions) {
    if (function->is_kernel) continue;
    STATEMENT_EACH (statement, analysis->unit, function) {
      struct accesses accesses = accesses_of(analysis, statement);
      if (accesses.count && payloads_may_store_to_shared(analysis->unit, &accesses.items[0]))
        analysis->functions_store_to_shared = true;
    }
  }
  analysis->functions_store_to_shared |= analysis->functions_hide_stores;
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
    dead_loops_find,
    alignments_find,
    frames_find_arrays,
    frames_find_saved_registers,
    regions_find,
    uses_find,
    roots_find,
    blame_find_taints,
    effects_find,
    // What is to be checked, and what cannot be.
    accesses_find,
    barriers_plan,
    gaps_find,
    payloads_find_hidden_stores,
    find_stores_to_shared,
};

struct analysis analysis_make(const struct unit *unit, bool is_linked) {
  struct analysis analysis = {.unit = unit, .is_linked = is_linked, .values = values_make(unit)};
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) PASSES[i](&analysis);
  return analysis;
}

void analysis_free(struct analysis *analysis) {
  free(analysis->loop_depths);
  free(analysis->only_calls);
  free(analysis->near_dead_loop);
  values_free(&analysis->values);
  free(analysis->provenances);
  free(analysis->taints);
  effects_free(&analysis->effects);
  accesses_free(&analysis->accesses);
  free(analysis->barriers);
}
