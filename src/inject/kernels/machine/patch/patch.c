#include "inject/kernels/machine/patch/patch.h"

#include "base/text.h"
#include "inject/kernels/machine/patch/function.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>

enum { REGISTERS_FOR_FULL_OCCUPANCY = 32 };
enum { LEAST_BYTES_FOR_THREADS = 256 * 1024 }; // less takes a few milliseconds

// What has become of a function, or of a kernel together with all that it may call.
struct outcome {
  char *failure; // words that can follow "because"
  struct code_gaps gaps;
  bool launches, uses_heap, may_recurse;
};

struct task {
  const struct cubin_function *function;
  unsigned register_limit;
  struct patched_function result;
};

struct patcher {
  struct patch_settings settings;
  const struct instrument_options *options;
  struct cubin_rewrite *rewrite;
  struct manifest manifest;
  struct cubin_lines *lines;
  bool *is_wanted;          // by function; for kernels only
  struct outcome *outcomes; // likewise
  LIST(struct task) tasks;
};

static uint32_t add_text(struct manifest *manifest, const char *text) {
  return text ? manifest_add_text(manifest, (struct slice){text, strlen(text)}) : 0;
}

static unsigned register_limit_of(const struct patcher *patcher, const struct cubin_function *kernel) {
  const struct instrument_options *options = patcher->options;
  unsigned limit = options->register_limit ? options->register_limit(options->data, kernel->name) : 0;
  return limit ? limit : REGISTERS_FOR_FULL_OCCUPANCY;
}

// For a function that the driver supplies.
static void note_call_of(const char *name, struct outcome *outcome) {
  if (!strcmp(name, "malloc") || !strcmp(name, "free") || strstr(name, "aligned_device_malloc"))
    outcome->uses_heap = true;
  if (strstr(name, "LaunchDevice") || strstr(name, "GraphLaunch")) outcome->launches = true;
  if (strstr(name, "Memcpy") || strstr(name, "Memset"))
    code_gaps_add(&outcome->gaps, (struct code_gaps){.instruction = "CALL", .writes_unseen = true});
}

// Tells each kernel under which the function may run.
static void pass_on(struct patcher *patcher, const struct cubin_function *function, struct outcome own) {
  LIST_EACH (name, function->external_callees) note_call_of(*name, &own);
  LIST_EACH (kernel, function->kernels) {
    struct outcome *sum = &patcher->outcomes[*kernel];
    code_gaps_add(&sum->gaps, own.gaps);
    sum->launches |= own.launches;
    sum->uses_heap |= own.uses_heap;
    sum->may_recurse |= function->may_recurse || own.may_recurse;
    if (!own.failure || sum->failure) continue;
    if (function->is_kernel)
      sum->failure = text_copy(own.failure);
    else
      sum->failure = text_format("%s, in the function %s that it calls", own.failure, function->name);
  }
  free(own.failure);
}

static void do_task(void *data, size_t number) {
  const struct patcher *patcher = data;
  struct task *task = &patcher->tasks.items[number];
  task->result = function_patch(&patcher->settings, task->function, task->register_limit);
}

static void finish_tasks(struct patcher *patcher) {
  size_t bytes = 0;
  LIST_EACH (task, patcher->tasks) bytes += task->function->text.length;
  if (patcher->options->for_each && bytes >= LEAST_BYTES_FOR_THREADS)
    patcher->options->for_each(patcher->tasks.count, do_task, patcher);
  else
    for (size_t number = 0; number < patcher->tasks.count; number++) do_task(patcher, number);
  LIST_EACH (task, patcher->tasks) {
    function_commit(&task->result, task->function, patcher->rewrite, &patcher->manifest, patcher->lines);
    pass_on(patcher, task->function,
            (struct outcome){.failure = task->result.failure,
                             .gaps = task->result.gaps,
                             .may_recurse = task->result.may_recurse});
  }
  patcher->tasks.count = 0;
}

// A function is patched if a kernel that may run it is wanted, within the registers that all those can spare.
static void plan_task(struct patcher *patcher, const struct cubin_function *function) {
  bool is_wanted = false;
  unsigned register_limit = UINT32_MAX;
  LIST_EACH (kernel, function->kernels) {
    is_wanted |= patcher->is_wanted[*kernel] && !patcher->outcomes[*kernel].failure;
    unsigned limit = register_limit_of(patcher, &patcher->settings.cubin->functions.items[*kernel]);
    if (limit < register_limit) register_limit = limit;
  }
  if (is_wanted)
    *LIST_ADD(patcher->tasks) = (struct task){.function = function, .register_limit = register_limit};
  else
    pass_on(patcher, function, (struct outcome){0});
}

static void add_kernel_to_manifest(struct patcher *patcher, size_t number) {
  struct manifest *manifest = &patcher->manifest;
  struct outcome *outcome = &patcher->outcomes[number];
  struct manifest_kernel entry = {
      .name = add_text(manifest, patcher->settings.cubin->functions.items[number].name),
      .is_checked = patcher->is_wanted[number] && !outcome->failure,
      .may_recurse = outcome->may_recurse,
      .launches = outcome->launches,
  };
  if (entry.is_checked) {
    entry.unchecked_instruction = add_text(manifest, outcome->gaps.instruction);
    entry.writes_unseen = outcome->gaps.writes_unseen;
    entry.flag_uses = outcome->gaps.flag_uses;
    if (outcome->uses_heap)
      *LIST_ADD(manifest->sites) = (struct manifest_site){.kernel = entry.name, .how = HOW_HEAP_UNSEEN};
  } else if (patcher->is_wanted[number]) {
    entry.why_unchecked = add_text(manifest, outcome->failure);
  }
  *LIST_ADD(manifest->kernels) = entry;
  free(outcome->failure);
}

// Kernels come last, since one whose callee has failed is left unchanged.
static void patch_functions(struct patcher *patcher) {
  const struct cubin *cubin = patcher->settings.cubin;
  const struct instrument_options *options = patcher->options;
  size_t count = cubin->functions.count;
  patcher->is_wanted = memory_zeroed(count);
  patcher->outcomes = memory_zeroed(count * sizeof *patcher->outcomes);
  for (size_t i = 0; i < count; i++) {
    const struct cubin_function *function = &cubin->functions.items[i];
    patcher->is_wanted[i] =
        function->is_kernel && (!options->wants || options->wants(options->data, function->name));
  }
  LIST_EACH (function, cubin->functions)
    if (!function->is_kernel) plan_task(patcher, function);
  finish_tasks(patcher);
  LIST_EACH (function, cubin->functions)
    if (function->is_kernel) plan_task(patcher, function);
  finish_tasks(patcher);
  for (size_t i = 0; i < count; i++)
    if (cubin->functions.items[i].is_kernel) add_kernel_to_manifest(patcher, i);
  free(patcher->is_wanted);
  free(patcher->outcomes);
  free(patcher->tasks.items);
}

static struct unit_code write_image(const struct patcher *patcher) {
  char *text = NULL;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) memory_exhausted();
  manifest_write(&patcher->manifest, out);
  if (fclose(out)) memory_exhausted();
  struct unit_code result = cubin_rewrite_finish(patcher->rewrite, text);
  free(text);
  return result;
}

static struct unit_code patch_with_routines(struct patcher *patcher, struct error *error) {
  // With a state of zeros, every access to global memory passes.
  static const uint64_t IDLE_STATE[STATE_WORDS];
  struct patch_settings *settings = &patcher->settings;
  struct unit_code result = {0};
  patcher->rewrite = cubin_rewrite_begin(settings->cubin);
  struct slice state = {(const char *)IDLE_STATE, sizeof IDLE_STATE};
  if (cubin_add_constant(patcher->rewrite, patcher->options->state_name, state, &settings->state, error)) {
    patcher->lines = cubin_lines_open(settings->cubin, &patcher->manifest);
    settings->lines = patcher->lines;
    patch_functions(patcher);
    result = write_image(patcher);
    cubin_lines_close(patcher->lines);
  }
  cubin_rewrite_free(patcher->rewrite);
  manifest_free(&patcher->manifest);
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
        .settings = {.cubin = cubin,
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
