// Loads a checked image in place of the one that the program asked for, or else that one as it is.
#include "format/kernel_gaps.h"
#include "inject/kernels/host/builds.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/kernels.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/stacks.h"
#include "inject/kernels/host/vendors.h"
#include "runtimes/cuda/cubin.h"

#include <dlfcn.h>
#include <stdlib.h>

// Images are built one at a time, so that two threads never build the same one.
static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;

// What the program asked to load.
struct request {
  struct given_image image;
  const char *file; // its own, or the library that holds it; for reports
};

static bool loads_library(const struct checked_call *call) { return api_has(call->api, CALL_OF_LIBRARY); }
static uint64_t loaded_handle(const struct checked_call *call) { return *(uint64_t *)call->arguments[0]; }

// As 90 for sm_90.
static unsigned architecture_of(int device) {
  int major = 0;
  int minor = 0;
  DRIVER(cuDeviceGetAttribute, WORD(&major), ABI_DEVICE_MAJOR, (uint64_t)device);
  DRIVER(cuDeviceGetAttribute, WORD(&minor), ABI_DEVICE_MINOR, (uint64_t)device);
  return (unsigned)(major * 10 + minor);
}

// 0 if there is not just one. A library serves every device, but can be given only one text.
static unsigned architecture_for(const struct checked_call *call) {
  if (!loads_library(call)) {
    int device = 0;
    if (DRIVER(cuCtxGetDevice, WORD(&device))) return 0;
    return architecture_of(device);
  }
  int count = 0;
  DRIVER(cuDeviceGetCount, WORD(&count));
  unsigned first = architecture_of(0);
  for (int device = 1; device < count; device++)
    if (architecture_of(device) != first) return 0;
  return first;
}

static const char *first_checked_kernel(const struct image *image) {
  LIST_EACH (unit, image->units)
    LIST_EACH (kernel, (*unit)->manifest.kernels)
      if (kernel->name && kernel->is_checked) return manifest_text(&(*unit)->manifest, kernel->name);
  return "";
}

// The driver reads a library's image only when a kernel is asked for, and by then it would be too late to
// load the original instead. Asking needs no context.
static uint32_t confirm_library(uint64_t library, const struct image *image) {
  uint64_t kernel;
  uint32_t result = DRIVER(cuLibraryGetKernel, WORD(&kernel), library, WORD(first_checked_kernel(image)));
  if (result) DRIVER(cuLibraryUnload, library);
  return result;
}

// Makes the program's call with the checked image.
static uint32_t load_instead(const struct checked_call *call, const struct image *image) {
  uint64_t handle = call->arguments[0];
  uint64_t code = WORD(image->cubin.bytes);
  struct jit_options jit = jit_options_of(call);
  if (!loads_library(call))
    return DRIVER(cuModuleLoadDataEx, handle, code, jit.count, WORD(jit.names), WORD(jit.values));
  const uint64_t *library_options = call->arguments + 5;
  uint32_t result = DRIVER(cuLibraryLoadData, handle, code, WORD(jit.names), WORD(jit.values), jit.count,
                           library_options[0], library_options[1], library_options[2]);
  if (result || !image->is_machine_code) return result;
  return confirm_library(loaded_handle(call), image);
}

static struct image *unchecked(const char *why) {
  lock_take();
  struct image *image = images_unchecked(why);
  lock_give();
  return image;
}

// A failure is kept under the image's name too, so that it is not tried again.
static struct image *find_or_build(const struct build_request *request) {
  lock_take();
  struct image *image = images_named(&request->name);
  lock_give();
  if (image) return image;
  image = builds_get(request);
  lock_take();
  images_add(&request->name, image);
  lock_give();
  return image;
}

static struct image *image_for(const struct checked_call *call, struct build_request request) {
  static struct table files;
  // The driver has no use for the program's options if there is machine code already.
  struct jit_options jit = {0};
  if (!request.sources->machine_code.content) jit = jit_options_of(call);
  mutex_take(&building);
  request.options = jit_options_for_assembler(jit);
  request.file = table_text(&files, request.file);
  request.name = builds_name(&request);
  struct image *image = find_or_build(&request);
  mutex_give(&building);
  free(request.options.for_original);
  free(request.options.for_checked);
  return image;
}

static bool load_checked(const struct checked_call *call, const struct image *image, struct error *error) {
  lock_take();
  bool has_room = stacks_prepare_load(image, loads_library(call));
  lock_give();
  if (!has_room)
    return error_set(error, CHECKS_NOT_ADDED "there is no memory for the deeper stacks that they need");
  uint32_t result = load_instead(call, image);
  if (result) return error_set(error, CHECKS_NOT_ADDED "the driver refused it with error %u", result);
  recovery_note_result(0);
  return true;
}

static struct image *build_and_load(const struct checked_call *call, struct build_request request) {
  struct image *image = image_for(call, request);
  struct error error;
  if (image->why_unchecked || load_checked(call, image, &error)) return image;
  if (image->is_machine_code || recorder->control()->instrument != INSTRUMENT_AUTO)
    return unchecked(error.message);
  // What was made from PTX could not be loaded, so the machine code has its turn.
  request.why_not_ptx = error.message;
  return build_and_load(call, request);
}

static struct image *load_sources(const struct checked_call *call, struct build_request request) {
  const struct sources *sources = request.sources;
  bool can_be_patched = sources->machine_code.content && recorder->control()->instrument != INSTRUMENT_PTX;
  if (sources->why_none && !can_be_patched) return unchecked(sources->why_none);
  request.why_not_ptx = sources->why_none;
  int capture_mode = driver_relax_capture();
  struct image *image = build_and_load(call, request);
  driver_restore_capture(capture_mode);
  return image;
}

// NVIDIA's libraries have no line information. But an image that was linked may have some, and their code
// too. The result is released with free(), and is NULL if the machine code is surely not NVIDIA's.
static char *why_not_patched(struct provenance provenance, const struct sources *sources) {
  if (!provenance.linked_library && !provenance.is_unknown) return NULL;
  if (!sources->linked && cubin_has_lines(part_content(&sources->machine_code))) return NULL;
  const char *advice = "-lineinfo, and no -rdc, would show that the kernel is not NVIDIA's";
  if (provenance.is_unknown)
    return text_format("the file that it comes from could not be examined; %s", advice);
  return text_format("%s is linked statically into the same file; %s", provenance.linked_library, advice);
}

// The program's call has been made, unless the image given is unchecked.
static struct image *try_to_load(const struct checked_call *call, struct request request) {
  struct provenance provenance = vendors_judge(call, request.image.code, request.image.path);
  if (provenance.is_nvidias) return unchecked(KERNEL_IS_NVIDIAS);
  unsigned architecture = architecture_for(call);
  if (!architecture)
    return unchecked("the GPUs differ in architecture; choose among them with CUDA_VISIBLE_DEVICES");

  request.image.may_be_nvidias = provenance.linked_library != NULL;
  struct sources sources = sources_find(request.image, architecture);
  char *why = why_not_patched(provenance, &sources);
  struct build_request build = {
      .sources = &sources, .architecture = architecture, .file = request.file, .why_not_patched = why};
  struct image *image = load_sources(call, build);
  free(why);
  sources_free(&sources);
  return image;
}

static struct image *try_to_load_file(const struct checked_call *call, const char *path) {
  size_t length;
  char *content = read_whole_file(path, &length);
  if (!content) return unchecked("its file could not be read");
  struct request request = {.image = {.code = content, .most_bytes = length, .path = path}, .file = path};
  struct image *image = try_to_load(call, request);
  free(content);
  return image;
}

static const char *file_that_holds(const void *code) {
  Dl_info holder;
  if (dladdr(code, &holder) && holder.dli_fname[0]) return holder.dli_fname;
  return "GPU code";
}

uint32_t hook_load(struct checked_call *call) {
  const void *given = (const void *)call->arguments[1];
  if (!call->arguments[0] || !given) return hook_forward(call);

  const char *file;
  struct image *image;
  if (api_has(call->api, CALL_LOADS_FILE)) {
    file = given;
    image = try_to_load_file(call, file);
  } else {
    file = file_that_holds(given);
    image =
        try_to_load(call, (struct request){.image = {.code = given, .most_bytes = SIZE_MAX}, .file = file});
  }

  if (image->why_unchecked) {
    recorder->log("kernel checker: loading an image of %s as it is: %s", file, image->why_unchecked);
    uint32_t result = hook_forward(call);
    if (result) return result;
  } else {
    recorder->log("kernel checker: loaded an image of %s with checks", file);
  }
  lock_take();
  kernels_add_module(loaded_handle(call), image, loads_library(call));
  lock_give();
  return 0;
}
