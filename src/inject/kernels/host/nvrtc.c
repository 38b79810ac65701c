// Takes the PTX that NVRTC has even when it is asked for machine code.
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "runtimes/cuda/fatbin.h"

#include <stdlib.h>

uint32_t hook_compiled(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  int (*get_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetPTXSize");
  int (*get_ptx)(uint64_t, char *) = recorder->sibling(call, "nvrtcGetPTX");
  int (*get_cubin_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetCUBINSize");
  size_t bytes = 0, cubin_bytes = 0;
  if (result || !get_size || !get_ptx || !get_cubin_size || get_size(call->arguments[0], &bytes) ||
      bytes < 2 || get_cubin_size(call->arguments[0], &cubin_bytes) || !cubin_bytes)
    return result;
  struct sources inputs = {0};
  char *ptx = memory_zeroed(bytes);
  if (!get_ptx(call->arguments[0], ptx))
    sources_add(&inputs, ABI_INPUT_PTX, (struct slice){ptx, bytes}, false);
  free(ptx);
  origins_add(image_extent((const void *)call->arguments[1], cubin_bytes), inputs);
  return result;
}
