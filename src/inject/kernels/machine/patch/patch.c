#include "inject/kernels/machine/patch/patch.h"

#include "base/text.h"
#include "inject/kernels/machine/patch/function.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>

enum { REGISTERS_FOR_FULL_OCCUPANCY = 32 };

// What has become of a function, or of a kernel together with all that it may call.
struct outcome {
  char *failure; // words that can follow "because"
  struct code_gaps gaps;
  bool launches, uses_heap, may_recurse;
};

struct patcher {
  struct patch_job job;
  const struct instrument_options *options;
  bool *is_wanted;            // by function; for kernels only
  struct outcome *of_callees; // likewise
};

static uint32_t add_text(struct manifest *manifest, const char *text) {
  return text ? manifest_add_text(manifest, (struct slice){text, strlen(text)}) : 0;
}

static unsigned register_limit_of(const struct patcher *patcher, const struct cubin_function *kernel) {
  const struct instrument_options *options = patcher->options;
  unsigned limit = options->register_limit ? options->register_limit(options->data, kernel->name) : 0;
  return limit ? limit : REGISTERS_FOR_FULL_OCCUPANCY;
}

// The device runtime is linked into programs whose kernels launch others. It is NVIDIA's, so it is left
// alone.
static bool is_device_runtime(const char *name) {
  static const char *const PREFIXES[] = {
      "__cudaCDP", "cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer", "cudaGraphLaunch", "cnp"};
  for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
    if (!strncmp(name, PREFIXES[i], strlen(PREFIXES[i]))) return true;
  return false;
}

// For a function whose code we do not see.
static void note_call_of(const char *name, struct outcome *outcome) {
  if (!strcmp(name, "malloc") || !strcmp(name, "free") || strstr(name, "aligned_device_malloc"))
    outcome->uses_heap = true;
  if (strstr(name, "LaunchDevice") || strstr(name, "GraphLaunch")) outcome->launches = true;
  if (strstr(name, "Memcpy") || strstr(name, "Memset"))
    code_gaps_add(&outcome->gaps, (struct code_gaps){"CALL", true});
}

static void patch_one(const struct patcher *patcher, const struct cubin_function *function,
                      unsigned register_limit, struct outcome *outcome) {
  LIST_EACH (name, function->external_callees) note_call_of(*name, outcome);
  outcome->may_recurse |= function->may_recurse;
  struct error error;
  if (!function_patch(&patcher->job, function, register_limit, &outcome->gaps, &error))
    outcome->failure = text_format("%s", error.message);
}

// A function that kernels call is patched if one of them is wanted, within the registers that all can spare.
static void patch_callee(const struct patcher *patcher, const struct cubin_function *function) {
  const struct cubin *cubin = patcher->job.cubin;
  bool is_wanted = false;
  unsigned register_limit = UINT32_MAX;
  LIST_EACH (kernel, function->kernels) {
    is_wanted |= patcher->is_wanted[*kernel];
    unsigned limit = register_limit_of(patcher, &cubin->functions.items[*kernel]);
    if (limit < register_limit) register_limit = limit;
  }
  if (!is_wanted) return;

  struct outcome own = {0};
  if (is_device_runtime(function->name))
    note_call_of(function->name, &own);
  else
    patch_one(patcher, function, register_limit, &own);
  LIST_EACH (kernel, function->kernels) {
    struct outcome *sum = &patcher->of_callees[*kernel];
    code_gaps_add(&sum->gaps, own.gaps);
    sum->launches |= own.launches;
    sum->uses_heap |= own.uses_heap;
    sum->may_recurse |= own.may_recurse;
    if (own.failure && !sum->failure)
      sum->failure = text_format("%s, in the function %s that it calls", own.failure, function->name);
  }
  free(own.failure);
}

static void patch_kernel(const struct patcher *patcher, size_t number) {
  const struct cubin_function *kernel = &patcher->job.cubin->functions.items[number];
  struct manifest *manifest = patcher->job.manifest;
  struct outcome *outcome = &patcher->of_callees[number];
  bool is_wanted = patcher->is_wanted[number];
  if (is_wanted && !outcome->failure) patch_one(patcher, kernel, register_limit_of(patcher, kernel), outcome);

  struct manifest_kernel entry = {.name = add_text(manifest, kernel->name)};
  entry.may_recurse = outcome->may_recurse;
  entry.launches = outcome->launches;
  entry.is_checked = is_wanted && !outcome->failure;
  if (entry.is_checked) {
    entry.unchecked_instruction = add_text(manifest, outcome->gaps.instruction);
    entry.writes_unseen = outcome->gaps.writes_unseen;
    if (outcome->uses_heap)
      *LIST_ADD(manifest->sites) = (struct manifest_site){.kernel = entry.name, .how = HOW_HEAP_UNSEEN};
  } else if (is_wanted) {
    entry.why_unchecked = add_text(manifest, outcome->failure);
  }
  *LIST_ADD(manifest->kernels) = entry;
  free(outcome->failure);
}

static void patch_functions(struct patcher *patcher) {
  const struct cubin *cubin = patcher->job.cubin;
  const struct instrument_options *options = patcher->options;
  size_t count = cubin->functions.count;
  patcher->is_wanted = memory_zeroed(count + 1);
  patcher->of_callees = memory_zeroed((count + 1) * sizeof *patcher->of_callees);
  for (size_t i = 0; i < count; i++) {
    const struct cubin_function *function = &cubin->functions.items[i];
    patcher->is_wanted[i] =
        function->is_kernel && (!options->wants || options->wants(options->data, function->name));
  }
  LIST_EACH (function, cubin->functions)
    if (!function->is_kernel) patch_callee(patcher, function);
  for (size_t i = 0; i < count; i++)
    if (cubin->functions.items[i].is_kernel) patch_kernel(patcher, i);
  free(patcher->is_wanted);
  free(patcher->of_callees);
}

static struct unit_code finish(const struct patch_job *job) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) memory_exhausted();
  manifest_write(job->manifest, out);
  if (fclose(out)) memory_exhausted();
  struct unit_code result = cubin_rewrite_finish(job->rewrite, text);
  free(text);
  return result;
}

static struct unit_code patch_with_routines(struct patcher *patcher, struct error *error) {
  // With a state of zeros, every access passes.
  static const uint64_t IDLE_STATE[STATE_WORDS];
  struct patch_job *job = &patcher->job;
  struct manifest manifest = {0};
  struct unit_code result = {0};
  job->manifest = &manifest;
  job->rewrite = cubin_rewrite_begin(job->cubin);
  struct slice state = {(const char *)IDLE_STATE, sizeof IDLE_STATE};
  if (cubin_add_constant(job->rewrite, patcher->options->state_name, state, &job->state, error)) {
    job->lines = cubin_lines_open(job->cubin, &manifest);
    patch_functions(patcher);
    result = finish(job);
    cubin_lines_close(job->lines);
  }
  cubin_rewrite_free(job->rewrite);
  manifest_free(&manifest);
  job->manifest = NULL;
  return result;
}

static struct routines *open_routines_for(const struct cubin *cubin, const struct instrument_options *options,
                                          struct error *error) {
  const struct architecture *architecture = architecture_find(cubin->architecture);
  if (cubin->unpatchable)
    error_set(error, "%s", cubin->unpatchable);
  else if (!architecture)
    error_set(error, "gputally cannot read machine code for sm_%u", cubin->architecture);
  else
    return routines_open(options->routines, architecture, error);
  return NULL;
}

struct unit_code patch_cubin(struct slice image, const struct instrument_options *options,
                             enum scratch_source scratch_source, struct error *error) {
  struct unit_code result = {0};
  struct cubin *cubin = cubin_open(image, error);
  if (!cubin) return result;
  struct routines *routines = open_routines_for(cubin, options, error);
  if (routines) {
    struct patcher patcher = {
        .job = {.cubin = cubin,
                .architecture = architecture_find(cubin->architecture),
                .routines = routines,
                .scratch_source = scratch_source},
        .options = options,
    };
    result = patch_with_routines(&patcher, error);
    routines_close(routines);
  }
  cubin_close(cubin);
  return result;
}
