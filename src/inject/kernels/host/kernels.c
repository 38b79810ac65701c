#include "inject/kernels/host/kernels.h"

#include "inject/kernels/host/hooks.h"

#include <stdlib.h>

struct code {
  struct program *program;
  uint64_t library; // for a module that is a library's part in one context
  bool is_library;
  LIST(uint64_t) armed; // the serial numbers of contexts
};

struct function {
  uint64_t code;
  struct kernel *kernel;
  bool is_of_library; // a CUkernel rather than a CUfunction
  bool knows_parameters;
  LIST(size_t) parameter_bytes;
};

static struct rangemap codes, functions; // by handle

static void free_function(struct function *function) {
  if (function) free(function->parameter_bytes.items);
  free(function);
}

static void remove_code(uint64_t handle) {
  struct code *code = rangemap_remove(&codes, handle);
  if (!code) return;
  RANGEMAP_EACH (entry, &functions)
    if (((struct function *)entry.value)->code == handle)
      free_function(rangemap_remove(&functions, entry.key));
  RANGEMAP_EACH (entry, &codes)
    if (code->is_library && ((struct code *)entry.value)->library == handle) remove_code(entry.key);
  free(code->armed.items);
  free(code);
}

static void put_code(uint64_t handle, struct code wanted) {
  remove_code(handle); // a context's end unloads its modules unseen
  struct code *code = NEW(struct code);
  *code = wanted;
  rangemap_put(&codes, handle, code);
}

void kernels_add_code(uint64_t handle, struct program *program, bool is_library) {
  put_code(handle, (struct code){.program = program, .is_library = is_library});
}

static struct function *put_function(uint64_t handle, struct function wanted) {
  struct function *function = NEW(struct function);
  *function = wanted;
  free_function(rangemap_put(&functions, handle, function));
  return function;
}

static struct function *add_function(uint64_t handle, uint64_t code_handle, const char *name,
                                     bool is_of_library) {
  const struct code *code = rangemap_get(&codes, code_handle);
  struct program *program = code ? code->program : programs_unchecked("its loading was not seen");
  return put_function(
      handle, (struct function){code_handle, program_kernel(program, name), .is_of_library = is_of_library});
}

// For a handle that the program came by in some other way, such as by listing a module's functions.
static struct function *ask_driver(uint64_t handle) {
  uint64_t code = 0;
  const char *name = "of unknown name";
  bool is_of_library = !DRIVER(cuKernelGetLibrary, WORD(&code), handle);
  if (is_of_library)
    DRIVER(cuKernelGetName, WORD(&name), handle);
  else if (!DRIVER(cuFuncGetModule, WORD(&code), handle))
    DRIVER(cuFuncGetName, WORD(&name), handle);
  return add_function(handle, code, name, is_of_library);
}

// The linker drops the constant of a unit whose code nothing uses.
static bool arm(struct code *code, uint64_t handle, const struct context *context) {
  LIST_EACH (serial, code->armed)
    if (*serial == context->serial) return true;
  LIST_EACH (each, code->program->units) {
    struct phrase name = programs_state_name(&(*each)->id);
    uint64_t state, bytes;
    uint32_t result =
        code->is_library
            ? DRIVER_WAITING(cuLibraryGetGlobal, WORD(&state), WORD(&bytes), handle, WORD(name.text))
            : DRIVER_WAITING(cuModuleGetGlobal_v2, WORD(&state), WORD(&bytes), handle, WORD(name.text));
    if (result == CUDA_ERROR_NOT_FOUND && code->program->linked) continue;
    if (result || context_arm(context, state, (*each)->first_site)) return false;
  }
  *LIST_ADD(code->armed) = context->serial;
  return true;
}

struct kernel *kernels_prepare(uint64_t handle, const struct context *context) {
  const struct function *function = rangemap_get(&functions, handle);
  if (!function) function = ask_driver(handle);
  struct kernel *kernel = function->kernel;
  if (!kernel->is_checked || (context && arm(rangemap_get(&codes, function->code), function->code, context)))
    return kernel;
  return program_kernel(programs_unchecked("its checks could not be set up"), kernel->name);
}

const size_t *kernels_parameters(uint64_t handle, size_t *count) {
  struct function *function = rangemap_get(&functions, handle);
  for (uint64_t offset, bytes, index = 0; !function->knows_parameters; index++) {
    function->knows_parameters =
        function->is_of_library ? DRIVER(cuKernelGetParamInfo, handle, index, WORD(&offset), WORD(&bytes))
                                : DRIVER(cuFuncGetParamInfo, handle, index, WORD(&offset), WORD(&bytes));
    if (!function->knows_parameters) *LIST_ADD(function->parameter_bytes) = bytes;
  }
  *count = function->parameter_bytes.count;
  return function->parameter_bytes.items;
}

uint32_t hook_unload(struct checked_call *call) {
  lock_take();
  remove_code(call->arguments[0]);
  lock_give();
  return hook_forward(call);
}

uint32_t hook_get_kernel(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  add_function(*(uint64_t *)call->arguments[0], call->arguments[1], (const char *)call->arguments[2],
               api_has(call->api, CALL_OF_LIBRARY));
  lock_give();
  return result;
}

uint32_t hook_same_kernel(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  const struct function *known = rangemap_get(&functions, call->arguments[1]);
  if (!known) known = ask_driver(call->arguments[1]);
  put_function(*(uint64_t *)call->arguments[0],
               (struct function){.code = known->code, .kernel = known->kernel});
  lock_give();
  return result;
}

uint32_t hook_module_of_library(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  uint64_t module = *(uint64_t *)call->arguments[0], handle = call->arguments[1];
  const struct code *library = rangemap_get(&codes, handle), *known = rangemap_get(&codes, module);
  if (library && !(known && known->library == handle))
    put_code(module, (struct code){.program = library->program, .library = handle});
  lock_give();
  return result;
}
