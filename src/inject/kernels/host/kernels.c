#include "inject/kernels/host/kernels.h"

#include "base/invariant.h"
#include "inject/kernels/host/footprints.h"
#include "inject/kernels/host/heap.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/stacks.h"
#include "inject/kernels/host/summary_surveys.h"
#include "inject/kernels/host/waits.h"

#include <stdlib.h>

#define LOAD_UNSEEN                                                                                          \
  "its loading was not seen, as happens with the runtime of CUDA 11; build with CUDA 12 or later"

// A module's checks are on in this context.
struct arming {
  uint64_t context_serial;
  struct unit_states states;
};

// A CUmodule, or a CUlibrary, which has a module in each context.
struct module {
  struct image *image;
  bool is_library;
  uint64_t library; // the handle of the library that this module is a part of, or 0
  LIST(struct arming) armings;
};

// A CUfunction, or a CUkernel, which belongs to a library.
struct function {
  uint64_t module;
  const struct kernel *kernel;
  bool is_of_library;
  bool has_asked_for_parameters;
  LIST(size_t) parameter_sizes;
};

static struct rangemap modules;   // by handle
static struct rangemap functions; // by handle

static void free_function(struct function *function) {
  if (!function) return;
  free(function->parameter_sizes.items);
  free(function);
}

static void remove_module(uint64_t handle) {
  struct module *module = rangemap_remove(&modules, handle);
  if (!module) return;
  RANGEMAP_EACH (entry, &functions) {
    const struct function *function = entry.value;
    if (function->module == handle) free_function(rangemap_remove(&functions, entry.key));
  }
  if (module->is_library) {
    RANGEMAP_EACH (entry, &modules) {
      const struct module *part = entry.value;
      if (part->library == handle) remove_module(entry.key);
    }
  }
  footprints_forget_module(handle);
  free(module->armings.items);
  free(module);
}

// A context's end unloads its modules unseen, so the handle may still stand for an earlier one.
static void put_module(uint64_t handle, struct module wanted) {
  remove_module(handle);
  struct module *module = NEW(struct module);
  *module = wanted;
  rangemap_put(&modules, handle, module);
}

void kernels_add_module(uint64_t handle, struct image *image, bool is_library) {
  put_module(handle, (struct module){.image = image, .is_library = is_library});
}

static struct function *put_function(uint64_t handle, struct function wanted) {
  struct function *function = NEW(struct function);
  *function = wanted;
  free_function(rangemap_put(&functions, handle, function));
  return function;
}

static struct function *add_function(uint64_t handle, uint64_t module_handle, const char *name,
                                     bool is_of_library) {
  const struct module *module = rangemap_get(&modules, module_handle);
  struct image *image = module ? module->image : images_unchecked(LOAD_UNSEEN);
  struct function function = {
      .module = module_handle,
      .kernel = image_kernel(image, name),
      .is_of_library = is_of_library,
  };
  return put_function(handle, function);
}

// The program may have come by the handle in a way that is not followed, such as by listing a module's
// functions. The driver is then asked.
static const struct function *function_of(uint64_t handle) {
  const struct function *known = rangemap_get(&functions, handle);
  if (known) return known;
  uint64_t module = 0;
  const char *name = "of unknown name";
  bool is_of_library = !DRIVER(cuKernelGetLibrary, WORD(&module), handle);
  if (is_of_library)
    DRIVER(cuKernelGetName, WORD(&name), handle);
  else if (!DRIVER(cuFuncGetModule, WORD(&module), handle))
    DRIVER(cuFuncGetName, WORD(&name), handle);
  return add_function(handle, module, name, is_of_library);
}

static uint32_t find_state(const struct module *module, uint64_t handle, const struct checked_unit *unit,
                           uint64_t *state) {
  struct phrase name = images_state_name(&unit->id);
  uint64_t bytes;
  if (module->is_library)
    return DRIVER_WAITING(cuLibraryGetGlobal, WORD(state), WORD(&bytes), handle, WORD(name.text));
  return DRIVER_WAITING(cuModuleGetGlobal_v2, WORD(state), WORD(&bytes), handle, WORD(name.text));
}

// The driver loads a kernel when it is first used, and waits for running kernels if it needs more room for
// that. Checked code is larger, and so could wait where the program's own would not. It is loaded while
// nothing runs.
static void load_all_kernels(const struct module *module, uint64_t handle, const struct context *context) {
  enum { PATIENCE_MS = 2 };
  // A framework's image may have a thousand kernels, of which few ever run.
  enum { MOST_PATCHED_BYTES = 2 << 20 };
  if (module->image->is_machine_code && module->image->cubin.length > MOST_PATCHED_BYTES) return;
  if (!waits_finds_idle(context, PATIENCE_MS)) return;
  uint64_t in_context = handle;
  if (module->is_library && DRIVER(cuLibraryGetModule, WORD(&in_context), handle)) return;
  LIST_EACH (unit, module->image->units) {
    const struct manifest *manifest = &(*unit)->manifest;
    LIST_EACH (kernel, manifest->kernels) {
      uint64_t function;
      if (kernel->name)
        DRIVER(cuModuleGetFunction, WORD(&function), in_context, WORD(manifest_text(manifest, kernel->name)));
    }
  }
}

static const struct arming *arming_in(const struct module *module, const struct context *context) {
  LIST_EACH (arming, module->armings)
    if (arming->context_serial == context->serial) return arming;
  return NULL;
}

// Turns on the checks of all the module's units in this context.
static bool arm(uint64_t handle, struct context *context) {
  struct module *module = rangemap_get(&modules, handle);
  ASSERT_OR_RETURN(module, false); // a checked function goes when its module does
  if (arming_in(module, context)) return true;
  struct arming arming = {.context_serial = context->serial};
  size_t state_count = 0;
  if (module->image->is_machine_code) summary_surveys_start(context);
  LIST_EACH (unit, module->image->units) {
    uint64_t state;
    uint32_t result = find_state(module, handle, *unit, &state);
    // The linker drops the constant of a unit whose code nothing uses.
    if (result == CUDA_ERROR_NOT_FOUND && module->image->linked) continue;
    if (result || shadow_arm(&context->shadow, state, (*unit)->first_site)) return false;
    if (state_count < MOST_SWITCHED_STATES) arming.states.addresses[state_count++] = state;
  }
  load_all_kernels(module, handle, context);
  *LIST_ADD(module->armings) = arming;
  return true;
}

const struct kernel *kernels_prepare(uint64_t handle, struct context *context) {
  const struct function *function = function_of(handle);
  const struct kernel *kernel = function->kernel;
  if (!kernel->is_checked) return kernel;
  if (context && arm(function->module, context)) return kernel;
  return image_kernel(images_unchecked("its checks could not be set up"), kernel->name);
}

struct module_states kernels_states(uint64_t handle, const struct context *context) {
  uint64_t module_handle = function_of(handle)->module;
  const struct module *module = rangemap_get(&modules, module_handle);
  const struct arming *arming = module ? arming_in(module, context) : NULL;
  ASSERT_OR_RETURN(arming, (struct module_states){0});
  return (struct module_states){module_handle, arming->states};
}

static uint32_t ask_parameter_size(const struct function *function, uint64_t handle, uint64_t index,
                                   size_t *bytes) {
  uint64_t offset;
  if (function->is_of_library) return DRIVER(cuKernelGetParamInfo, handle, index, WORD(&offset), WORD(bytes));
  return DRIVER(cuFuncGetParamInfo, handle, index, WORD(&offset), WORD(bytes));
}

const size_t *kernels_parameter_sizes(uint64_t handle, size_t *count) {
  struct function *function = rangemap_get(&functions, handle);
  *count = 0;
  ASSERT_OR_RETURN(function, NULL);
  if (!function->has_asked_for_parameters) {
    function->has_asked_for_parameters = true;
    size_t bytes;
    for (uint64_t index = 0; !ask_parameter_size(function, handle, index, &bytes); index++)
      *LIST_ADD(function->parameter_sizes) = bytes;
  }
  *count = function->parameter_sizes.count;
  return function->parameter_sizes.items;
}

static uint64_t handle_given_by(const struct checked_call *call) { return *(uint64_t *)call->arguments[0]; }

uint32_t hook_unload(struct checked_call *call) {
  lock_take();
  remove_module(call->arguments[0]);
  heap_note_unload();
  lock_give();
  return hook_forward(call);
}

uint32_t hook_get_kernel(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint64_t module = call->arguments[1];
  const char *name = (const char *)call->arguments[2];
  lock_take();
  add_function(handle_given_by(call), module, name, api_has(call->api, CALL_OF_LIBRARY));
  lock_give();
  return 0;
}

// The call gives the CUfunction that stands for a CUkernel in the current context.
uint32_t hook_same_kernel(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  const struct function *known = function_of(call->arguments[1]);
  put_function(handle_given_by(call), (struct function){.module = known->module, .kernel = known->kernel});
  stacks_make_room(contexts_find_current(), known->kernel->image);
  lock_give();
  return 0;
}

uint32_t hook_module_of_library(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint64_t library_handle = call->arguments[1];
  lock_take();
  const struct module *library = rangemap_get(&modules, library_handle);
  const struct module *earlier = rangemap_get(&modules, handle_given_by(call));
  bool is_known = earlier && earlier->library == library_handle;
  if (library && !is_known)
    put_module(handle_given_by(call), (struct module){.image = library->image, .library = library_handle});
  if (library) stacks_make_room(contexts_find_current(), library->image);
  lock_give();
  return 0;
}
