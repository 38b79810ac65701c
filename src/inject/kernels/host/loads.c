// Loads the rewritten program in place of the image that was asked for, or else that image.
#include "format/kernel_gaps.h"
#include "inject/kernels/host/builds.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/kernels.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static bool loads_library(const struct checked_call *call) { return api_has(call->api, CALL_OF_LIBRARY); }
static uint64_t loaded_handle(const struct checked_call *call) { return *(uint64_t *)call->arguments[0]; }

static unsigned architecture_of(int device) {
  int major = 0, minor = 0;
  DRIVER(cuDeviceGetAttribute, WORD(&major), ABI_DEVICE_MAJOR, (uint64_t)device);
  DRIVER(cuDeviceGetAttribute, WORD(&minor), ABI_DEVICE_MINOR, (uint64_t)device);
  return (unsigned)(major * 10 + minor);
}

// 0 if there is not just one. A library serves every device, but can be given only one text.
static unsigned architecture_for(const struct checked_call *call) {
  int device = 0, count = 0;
  if (!loads_library(call)) return DRIVER(cuCtxGetDevice, WORD(&device)) ? 0 : architecture_of(device);
  DRIVER(cuDeviceGetCount, WORD(&count));
  for (device = 1; device < count; device++)
    if (architecture_of(device) != architecture_of(0)) return 0;
  return architecture_of(0);
}

enum { FIRST_DRIVER_THAT_SPLITS = 13000, MOST_COMPILER_THREADS = 16, MOST_OPTIONS = 64 };

// Options of the driver's compiler, as words for a call.
struct jit_options {
  uint64_t count, names, values;
};

static uint32_t load_with(const struct checked_call *call, const void *image, struct jit_options jit) {
  const uint64_t *a = call->arguments;
  return loads_library(call)
             ? DRIVER(cuLibraryLoadData, a[0], WORD(image), jit.names, jit.values, jit.count, a[5], a[6],
                      a[7])
             : DRIVER(cuModuleLoadDataEx, a[0], WORD(image), jit.count, jit.names, jit.values);
}

// Checked kernels are slow to compile, so a driver that can share that among threads is asked to. Some of the
// program's own options are results.
static uint32_t load_in_parallel(const struct checked_call *call, const void *image) {
  const uint64_t *a = call->arguments;
  struct jit_options own = loads_library(call) ? (struct jit_options){(uint32_t)a[4], a[2], a[3]}
                           : api_has(call->api, CALL_TAKES_JIT_OPTIONS)
                               ? (struct jit_options){(uint32_t)a[2], a[3], a[4]}
                               : (struct jit_options){0};
  int version = 0;
  cpu_set_t cores;
  if (DRIVER(cuDriverGetVersion, WORD(&version)) || version < FIRST_DRIVER_THAT_SPLITS ||
      own.count >= MOST_OPTIONS || (own.count && (!own.names || !own.values)) ||
      sched_getaffinity(0, sizeof cores, &cores))
    return load_with(call, image, own);
  int names[MOST_OPTIONS] = {ABI_JIT_SPLIT_COMPILE}, threads = CPU_COUNT(&cores);
  uint64_t values[MOST_OPTIONS] = {threads < MOST_COMPILER_THREADS ? threads : MOST_COMPILER_THREADS};
  for (size_t i = 0; i < own.count; i++)
    names[i + 1] = ((int *)own.names)[i], values[i + 1] = ((uint64_t *)own.values)[i];
  uint32_t result = load_with(call, image, (struct jit_options){own.count + 1, WORD(names), WORD(values)});
  for (size_t i = 0; i < own.count; i++)
    if (((uint64_t *)own.values)[i] != values[i + 1]) ((uint64_t *)own.values)[i] = values[i + 1];
  return result;
}

// A library is compiled only when it is first used, which would be too late to fall back.
static uint32_t load_instead(const struct checked_call *call, const void *image, bool is_untried) {
  uint32_t result = load_in_parallel(call, image);
  if (result || !is_untried || !loads_library(call)) return result;
  uint64_t module;
  result = DRIVER(cuLibraryGetModule, WORD(&module), loaded_handle(call));
  if (result) DRIVER(cuLibraryUnload, loaded_handle(call));
  return result;
}

static struct program *build_and_load(const struct checked_call *call, struct build *build,
                                      struct error *error) {
  for (int standard_calls = 0; standard_calls <= !build->sources->linked; standard_calls++) {
    struct program *program = builds_make(build, standard_calls, error);
    if (!program) break;
    uint32_t result = load_instead(call, program_image(program), true);
    if (!result) {
      builds_keep(build, program);
      return program;
    }
    error_set(error, "the driver refused it with error %u", result);
    program_free(program);
  }
  return NULL;
}

// A library may be loaded before there is any context, but compiling needs one.
static struct program *build_in_a_context(const struct checked_call *call, struct build *build,
                                          struct error *error) {
  uint64_t context;
  bool borrows = DRIVER(cuCtxGetStreamPriorityRange, WORD(&(int){0}), WORD(&(int){0})) &&
                 !DRIVER(cuDevicePrimaryCtxRetain, WORD(&context), 0);
  if (borrows) DRIVER(cuCtxPushCurrent_v2, context);
  struct program *program = build_and_load(call, build, error);
  if (borrows) DRIVER(cuCtxPopCurrent_v2, WORD(&context));
  if (borrows) DRIVER(cuDevicePrimaryCtxRelease_v2, 0);
  return program;
}

static struct program *unchecked(const char *why) {
  lock_take();
  struct program *program = programs_unchecked(why);
  lock_give();
  return program;
}

static struct program *load_sources(const struct checked_call *call, struct build *build) {
  lock_take();
  struct program *program = programs_named(&build->name);
  lock_give();
  if (program && !program->why_unchecked && load_instead(call, program_image(program), false))
    return unchecked("the driver refused it with its checks");
  if (program) return program;
  struct error error;
  program = build_in_a_context(call, build, &error);
  if (!program) {
    program = NEW(struct program);
    program->why_unchecked = text_format("its checks could not be added: %s", error.message);
  }
  lock_take();
  programs_add(&build->name, program);
  lock_give();
  return program;
}

// The image has been loaded unless the program given is unchecked.
static struct program *try_to_load(const struct checked_call *call, const void *image, size_t most,
                                   const char *path, const char *carrier) {
  static struct table carriers;
  // A vendor library's PTX is a fall-back for future GPUs, not the code that runs, and compiling it would
  // take many minutes.
  if (runtime_of_file(carrier, RUNTIME_HAS_VENDOR_KERNELS) != RUNTIME_NONE)
    return unchecked(KERNEL_IS_NVIDIAS);
  unsigned architecture = architecture_for(call);
  if (!architecture)
    return unchecked("the GPUs differ in architecture; choose among them with CUDA_VISIBLE_DEVICES");
  struct sources sources = sources_find(image, most, path, architecture);
  struct program *program = sources.why_none ? unchecked(sources.why_none) : NULL;
  if (!program) {
    pthread_mutex_lock(&loading);
    int mode = driver_relax_capture();
    program = load_sources(call, &(struct build){&sources, image, table_text(&carriers, carrier),
                                                 builds_name(&sources, architecture), false});
    driver_restore_capture(mode);
    pthread_mutex_unlock(&loading);
  }
  sources_free(&sources);
  return program;
}

uint32_t hook_load(struct checked_call *call) {
  const void *given = (const void *)call->arguments[1];
  if (!call->arguments[0] || !given) return hook_forward(call);
  size_t most = SIZE_MAX;
  bool is_file = api_has(call->api, CALL_LOADS_FILE);
  char *content = is_file ? read_whole_file(given, &most) : NULL;
  Dl_info holder;
  const char *carrier = is_file                                         ? given
                        : dladdr(given, &holder) && holder.dli_fname[0] ? holder.dli_fname
                                                                        : "GPU code";
  struct program *program = !is_file  ? try_to_load(call, given, most, NULL, carrier)
                            : content ? try_to_load(call, content, most, given, carrier)
                                      : unchecked("its file could not be read");
  free(content);
  uint32_t result = program->why_unchecked ? hook_forward(call) : 0;
  if (result) return result;
  lock_take();
  kernels_add_code(loaded_handle(call), program, loads_library(call));
  lock_give();
  return result;
}
