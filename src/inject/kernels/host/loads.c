// Loads a checked image in place of the one that the program asked for, or else that one as it is.
#include "format/kernel_gaps.h"
#include "inject/kernels/host/builds.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/kernels.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/stacks.h"

#include <dlfcn.h>
#include <stdlib.h>

// Images are built one at a time, so that two threads never build the same one.
static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;

// What the program asked to load.
struct request {
  const void *code;
  size_t most_bytes; // a bound on its length, or SIZE_MAX
  const char *path;  // of the file that is all of it, or NULL
  const char *file;  // that, or the library that holds it; for reports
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

// Makes the program's call with the checked image.
static uint32_t load_instead(const struct checked_call *call, const struct image *image) {
  uint64_t handle = call->arguments[0];
  uint64_t code = WORD(image->cubin.bytes);
  struct jit_options jit = jit_options_of(call);
  if (!loads_library(call))
    return DRIVER(cuModuleLoadDataEx, handle, code, jit.count, WORD(jit.names), WORD(jit.values));
  const uint64_t *library_options = call->arguments + 5;
  return DRIVER(cuLibraryLoadData, handle, code, WORD(jit.names), WORD(jit.values), jit.count,
                library_options[0], library_options[1], library_options[2]);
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

static struct image *image_for(const struct checked_call *call, const char *file,
                               const struct sources *sources, unsigned architecture) {
  static struct table files;
  // The driver has no use for the program's options if there is machine code already.
  struct jit_options jit = sources->machine_code.content ? (struct jit_options){0} : jit_options_of(call);
  mutex_take(&building);
  struct build_request request = {
      .sources = sources,
      .architecture = architecture,
      .options = jit_options_for_assembler(jit),
      .file = table_text(&files, file),
  };
  request.name = builds_name(&request);
  struct image *image = find_or_build(&request);
  mutex_give(&building);
  free(request.options.for_original);
  free(request.options.for_checked);
  return image;
}

static struct image *load_checked(const struct checked_call *call, struct image *image) {
  lock_take();
  bool has_room = stacks_prepare_load(image, loads_library(call));
  lock_give();
  if (!has_room) return unchecked(CHECKS_NOT_ADDED "there is no memory for the deeper stacks that they need");
  uint32_t result = load_instead(call, image);
  if (!result) {
    recovery_note_result(0);
    return image;
  }
  struct error why;
  error_set(&why, CHECKS_NOT_ADDED "the driver refused it with error %u", result);
  return unchecked(why.message);
}

static struct image *load_sources(const struct checked_call *call, const char *file,
                                  const struct sources *sources, unsigned architecture) {
  int capture_mode = driver_relax_capture();
  struct image *image = image_for(call, file, sources, architecture);
  if (!image->why_unchecked) image = load_checked(call, image);
  driver_restore_capture(capture_mode);
  return image;
}

// The program's call has been made, unless the image given is unchecked.
static struct image *try_to_load(const struct checked_call *call, struct request request) {
  // A vendor library's PTX is a fall-back for future GPUs, not the code that runs, and compiling it would
  // take many minutes.
  if (runtime_of_file(request.file, RUNTIME_HAS_VENDOR_KERNELS) != RUNTIME_NONE)
    return unchecked(KERNEL_IS_NVIDIAS);
  unsigned architecture = architecture_for(call);
  if (!architecture)
    return unchecked("the GPUs differ in architecture; choose among them with CUDA_VISIBLE_DEVICES");

  struct sources sources = sources_find(request.code, request.most_bytes, request.path, architecture);
  struct image *image;
  if (sources.why_none)
    image = unchecked(sources.why_none);
  else
    image = load_sources(call, request.file, &sources, architecture);
  sources_free(&sources);
  return image;
}

static struct image *try_to_load_file(const struct checked_call *call, const char *path) {
  size_t length;
  char *content = read_whole_file(path, &length);
  if (!content) return unchecked("its file could not be read");
  struct request request = {.code = content, .most_bytes = length, .path = path, .file = path};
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
    image = try_to_load(call, (struct request){.code = given, .most_bytes = SIZE_MAX, .file = file});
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
