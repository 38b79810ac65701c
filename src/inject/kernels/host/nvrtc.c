// Takes the PTX that NVRTC has made, even when the program asks it for machine code.
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "runtimes/cuda/fatbin.h"

#include <stdlib.h>

static void remember_origin(const struct checked_call *call) {
  int (*get_ptx_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetPTXSize");
  int (*get_ptx)(uint64_t, char *) = recorder->sibling(call, "nvrtcGetPTX");
  int (*get_cubin_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetCUBINSize");
  if (!get_ptx_size || !get_ptx || !get_cubin_size) return;

  uint64_t program = call->arguments[0];
  size_t ptx_bytes = 0;
  size_t cubin_bytes = 0;
  if (get_ptx_size(program, &ptx_bytes) || ptx_bytes <= 1) return; // the size counts the zero at its end
  if (get_cubin_size(program, &cubin_bytes) || !cubin_bytes) return;

  struct sources inputs = {0};
  char *ptx = memory_zeroed(ptx_bytes);
  if (!get_ptx(program, ptx)) sources_add(&inputs, ABI_INPUT_PTX, (struct slice){ptx, ptx_bytes});
  free(ptx);
  const void *cubin = (const void *)call->arguments[1];
  origins_add(image_extent(cubin, cubin_bytes), inputs);
}

uint32_t hook_compiled(struct checked_call *call) {
  uint32_t result = hook_forward_once(call);
  if (!result) remember_origin(call);
  return result;
}
