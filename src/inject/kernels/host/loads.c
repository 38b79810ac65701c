// Loads a checked image in place of the one that the program asked for, or else that one as it is.
#include "format/kernel_gaps.h"
#include "inject/kernels/host/builds.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/kernels.h"
#include "inject/kernels/host/recovery.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

enum { FIRST_DRIVER_THAT_SPLITS = 13000, MOST_COMPILER_THREADS = 16, MOST_OPTIONS = 64 };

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

// Options of the driver's compiler.
struct jit_options {
  uint32_t count;
  int *names;
  uint64_t *values;
};

static struct jit_options jit_options_of(const struct checked_call *call) {
  const uint64_t *arguments = call->arguments;
  if (loads_library(call))
    return (struct jit_options){(uint32_t)arguments[4], (int *)arguments[2], (uint64_t *)arguments[3]};
  if (api_has(call->api, CALL_TAKES_JIT_OPTIONS))
    return (struct jit_options){(uint32_t)arguments[2], (int *)arguments[3], (uint64_t *)arguments[4]};
  return (struct jit_options){0};
}

static uint32_t load_with(const struct checked_call *call, const void *code, struct jit_options jit) {
  uint64_t handle = call->arguments[0];
  if (!loads_library(call))
    return DRIVER(cuModuleLoadDataEx, handle, WORD(code), jit.count, WORD(jit.names), WORD(jit.values));
  const uint64_t *library_options = call->arguments + 5;
  return DRIVER(cuLibraryLoadData, handle, WORD(code), WORD(jit.names), WORD(jit.values), jit.count,
                library_options[0], library_options[1], library_options[2]);
}

// How many threads the driver may compile in, or 0 if it cannot be asked to.
static uint64_t compiler_threads(void) {
  cpu_set_t cores;
  if (driver_version() < FIRST_DRIVER_THAT_SPLITS || sched_getaffinity(0, sizeof cores, &cores)) return 0;
  return least_of((uint64_t)CPU_COUNT(&cores), MOST_COMPILER_THREADS);
}

// Checked kernels are slow to compile, so a driver that can share that work among threads is asked to.
static uint32_t load_in_parallel(const struct checked_call *call, const void *code) {
  struct jit_options own = jit_options_of(call);
  uint64_t threads = compiler_threads();
  bool is_malformed = own.count && (!own.names || !own.values);
  if (!threads || is_malformed || own.count >= MOST_OPTIONS) return load_with(call, code, own);

  int names[MOST_OPTIONS] = {ABI_JIT_SPLIT_COMPILE};
  uint64_t values[MOST_OPTIONS] = {threads};
  for (size_t i = 0; i < own.count; i++) {
    names[i + 1] = own.names[i];
    values[i + 1] = own.values[i];
  }
  uint32_t result = load_with(call, code, (struct jit_options){own.count + 1, names, values});
  // Some values are results. The others are not written back, since the program's array may be read-only.
  for (size_t i = 0; i < own.count; i++)
    if (own.values[i] != values[i + 1]) own.values[i] = values[i + 1];
  return result;
}

// A library is compiled only when it is first used, which would be too late to fall back on the original.
static uint32_t compile_library_now(uint64_t library) {
  uint64_t module;
  uint32_t result = DRIVER(cuLibraryGetModule, WORD(&module), library);
  if (result) DRIVER(cuLibraryUnload, library);
  return result;
}

// Makes the program's call with the checked image. `is_new` says that the driver has not yet accepted that.
static uint32_t load_instead(const struct checked_call *call, const struct image *image, bool is_new) {
  uint32_t result = load_in_parallel(call, image_code(image));
  if (!result && is_new && loads_library(call)) result = compile_library_now(loaded_handle(call));
  if (!result) recovery_note_result(0);
  return result;
}

// If the driver refuses the image, there is a second try in the instrumenter's safer way. A linked image gets
// only one.
static struct image *build_and_load(const struct checked_call *call, struct build *build,
                                    struct error *error) {
  int tries = build->sources->linked ? 1 : 2;
  for (int i = 0; i < tries; i++) {
    struct image *image = builds_make(build, i > 0, error);
    if (!image) return NULL;
    uint32_t result = load_instead(call, image, true);
    if (!result) {
      builds_keep(build, image);
      return image;
    }
    error_set(error, "the driver refused it with error %u", result);
    recorder->log("kernel checker: the driver refused the checked image of %s, with error %u", build->file,
                  result);
    image_free(image);
  }
  return NULL;
}

// A library may be loaded before there is any context, but compiling needs one.
static struct image *build_in_a_context(const struct checked_call *call, struct build *build,
                                        struct error *error) {
  uint64_t borrowed;
  if (driver_has_live_context() || DRIVER(cuDevicePrimaryCtxRetain, WORD(&borrowed), 0))
    return build_and_load(call, build, error);
  driver_push_context(borrowed);
  struct image *image = build_and_load(call, build, error);
  driver_pop_context();
  DRIVER(cuDevicePrimaryCtxRelease_v2, 0);
  return image;
}

static struct image *unchecked(const char *why) {
  lock_take();
  struct image *image = images_unchecked(why);
  lock_give();
  return image;
}

static struct image *load_known(const struct checked_call *call, struct image *image) {
  if (image->why_unchecked || !load_instead(call, image, false)) return image;
  return unchecked("the driver refused it with its checks");
}

// A failure is kept under the image's name too, so that it is not tried again.
static struct image *load_new(const struct checked_call *call, struct build *build) {
  struct error error;
  struct image *image = build_in_a_context(call, build, &error);
  if (!image) {
    image = NEW(struct image);
    image->why_unchecked = text_format("its checks could not be added: %s", error.message);
  }
  lock_take();
  images_add(&build->name, image);
  lock_give();
  return image;
}

static struct image *load_sources(const struct checked_call *call, struct request request,
                                  const struct sources *sources, unsigned architecture) {
  static struct table files;
  mutex_take(&building);
  int capture_mode = driver_relax_capture();
  struct build build = {
      .sources = sources,
      .original = request.code,
      .file = table_text(&files, request.file),
      .name = builds_name(sources, architecture),
  };
  lock_take();
  struct image *image = images_named(&build.name);
  lock_give();
  image = image ? load_known(call, image) : load_new(call, &build);
  driver_restore_capture(capture_mode);
  mutex_give(&building);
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
    image = load_sources(call, request, &sources, architecture);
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
