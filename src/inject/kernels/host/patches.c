#include "inject/kernels/host/patches.h"

#include "base/clock.h"
#include "inject/kernels/host/assembler.h"
#include "inject/kernels/host/filter.h"
#include "inject/kernels/host/registers.h"
#include "inject/kernels/host/vendors.h"
#include "inject/kernels/host/workers.h"
#include "runtimes/cuda/cubin.h"

#include <stdlib.h>

static bool wants_kernel(void *data, const char *kernel) {
  (void)data;
  return !filter_leaves_out(recorder->control(), kernel);
}

static void note_if_wanted(const char *kernel, unsigned registers, void *is_any_wanted) {
  (void)registers;
  if (wants_kernel(NULL, kernel)) *(bool *)is_any_wanted = true;
}

bool patches_are_wanted(struct slice cubin) {
  bool is_any_wanted = false;
  cubin_list_kernels(cubin, note_if_wanted, &is_any_wanted);
  return is_any_wanted;
}

static unsigned register_limit(void *limits, const char *kernel) {
  return registers_limit_of(limits, kernel);
}

static struct digest name_of_routines(const struct assembly *routines) {
  char *settings =
      text_format("%s %u %s", assembler_identity().text, routines->architecture, routines->options);
  struct digest name = digest_of_text(settings, NULL);
  free(settings);
  return digest_of(routines->ptx, &name);
}

// The routines that this cubin will call. Each text is assembled once for each architecture, and a failure is
// not tried again in this process.
static const struct assembly *routines_for(unsigned architecture, struct slice original) {
  static LIST(struct assembly *) assembled;
  struct routines_source source = machine_code_routines_for(architecture, original);
  LIST_EACH (earlier, assembled)
    if ((*earlier)->architecture == architecture && (*earlier)->ptx.text == source.ptx.text) return *earlier;
  struct assembly *routines = NEW(struct assembly);
  *routines = (struct assembly){source.ptx, architecture, .options = source.options};
  struct digest name = name_of_routines(routines);
  struct unit_code *cubin = &routines->cubin;
  cubin->bytes = cache_read(&name, CACHED_IMAGE, &cubin->length);
  if (!cubin->bytes) {
    assembler_run(routines, 1);
    if (!routines->failure) cache_write(&name, CACHED_IMAGE, (struct slice){cubin->bytes, cubin->length});
  }
  *LIST_ADD(assembled) = routines;
  return routines;
}

static bool may_patch(const struct build_request *request, struct slice cubin, struct error *error) {
  struct machine_code_support support = machine_code_support_for(request->architecture);
  if (request->why_not_patched) return error_set(error, "%s", request->why_not_patched);
  const char *library = vendors_library_in(cubin);
  if (library) return error_set(error, "it is linked with code of NVIDIA's own (%s)", library);
  if (!support.is_known) return error_set(error, "gputally cannot read that of sm_%u", request->architecture);
  if (!support.has_run_on_card && recorder->control()->instrument != INSTRUMENT_MACHINE_CODE)
    return error_set(error, "that has not been tried on sm_%u; --instrument machine-code tries it",
                     request->architecture);
  return true;
}

static struct unit_code patch(const struct build_request *request, struct slice cubin,
                              const struct assembly *routines, struct error *error) {
  struct digest id = images_unit_id(&request->name, 0);
  struct phrase state_name = images_state_name(&id);
  struct register_limits limits = registers_read_limits(cubin);
  struct instrument_options options = {
      .state_name = state_name.text,
      .gpu = request->architecture,
      .routines = {routines->cubin.bytes, routines->cubin.length},
      .wants = wants_kernel,
      .register_limit = register_limit,
      .data = &limits,
      .for_each = workers_for_each,
  };
  struct unit_code patched = machine_code_instrumenter.instrument(cubin, &options, error);
  registers_free(&limits);
  return patched;
}

static void list_unpatched_kernels(struct image *image, const struct manifest *manifest) {
  LIST_EACH (kernel, manifest->kernels) {
    if (!kernel->name || kernel->is_checked || !kernel->why_unchecked) continue;
    *LIST_ADD(image->left_out) = (struct left_out_kernel){
        .name = text_copy(manifest_text(manifest, kernel->name)),
        .why = text_copy(manifest_text(manifest, kernel->why_unchecked)),
    };
  }
}

static bool fill_image(struct image *image, const struct build_request *request, struct slice cubin,
                       const struct assembly *routines, struct error *error) {
  uint64_t start = clock_steady();
  image->cubin = patch(request, cubin, routines, error);
  if (!image->cubin.bytes) return false;
  struct checked_unit *unit = image_add_unit(image, &request->name, request->file);
  if (!machine_code_instrumenter.read_manifest(image->cubin, &unit->manifest))
    return error_set(error, "its manifest is unreadable");
  list_unpatched_kernels(image, &unit->manifest);
  size_t patched = image_count_checked_kernels(image);
  recorder->log("kernel checker: patched %s in %s of machine code of %s, as unit %s with %zu sites, in %s",
                text_count(patched, "kernel").text, text_bytes(cubin.length).text, unit->file, unit->id.text,
                unit->manifest.sites.count, text_duration(clock_steady() - start).text);
  if (!patched) return error_set(error, "none of its image's kernels can be");
  if (image_may_recurse(image)) image->stack_growth = stack_growth_of_patches();
  return true;
}

struct image *patches_make(const struct build_request *request, struct slice cubin, bool *had_bad_luck) {
  struct image *image = NEW(struct image);
  image->is_machine_code = true;
  struct error error;
  if (may_patch(request, cubin, &error)) {
    const struct assembly *routines = routines_for(request->architecture, cubin);
    if (!routines->failure && fill_image(image, request, cubin, routines, &error)) return image;
    if (routines->failure) error_set(&error, "the checks' own routines are missing: %s", routines->failure);
    if (routines->failure && !assembly_would_repeat(routines)) *had_bad_luck = true;
  }
  image_drop_code(image);
  image->why_unchecked = text_copy(error.message);
  return image;
}
