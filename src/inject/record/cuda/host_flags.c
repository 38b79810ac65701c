#include "inject/record/cuda/host_flags.h"

#include "inject/record/cuda/cuda_driver.h"
#include "inject/record/cuda/memory_kinds.h"

#include <string.h>

// A larger structure has unused bytes, in which any old address may lie.
enum { MOST_PARAMETER_BYTES = 64, LOWEST_ADDRESS = 1 << 16 };

_Atomic uint64_t host_flags_plain_kernels[PLAIN_KERNEL_SLOTS];
_Atomic bool host_flags_are_sought;

typedef int parameter_query(uint64_t kernel, size_t index, size_t *offset, size_t *bytes);

// A launch names a CUkernel or a CUfunction, and each has a query of its own. NULL if neither answers.
static parameter_query *query_for(const struct call *call, uint64_t kernel) {
  static _Atomic(void *) function_cache, kernel_cache;
  parameter_query *of_function = cuda_driver_function(call, &function_cache, "cuFuncGetParamInfo");
  parameter_query *of_kernel = cuda_driver_function(call, &kernel_cache, "cuKernelGetParamInfo");
  size_t offset, bytes;
  if (of_function && !of_function(kernel, 0, &offset, &bytes)) return of_function;
  return of_kernel && !of_kernel(kernel, 0, &offset, &bytes) ? of_kernel : NULL;
}

static bool points_to_pinned(const struct call *call, const char *parameter, size_t bytes) {
  for (size_t at = 0; bytes <= MOST_PARAMETER_BYTES && at + sizeof(uint64_t) <= bytes;
       at += sizeof(uint64_t)) {
    uint64_t word;
    memcpy(&word, parameter + at, sizeof word);
    if (word >= LOWEST_ADDRESS && memory_kind_of(call, word) == MEMORY_PINNED) return true;
  }
  return false;
}

bool host_flags_are_given(const struct call *call, uint64_t kernel, void *const *parameters) {
  if (!host_flags_may_be_given(kernel)) return false;
  parameter_query *query = parameters ? query_for(call, kernel) : NULL;
  size_t offset, bytes;
  for (size_t index = 0; query && !query(kernel, index, &offset, &bytes); index++)
    if (points_to_pinned(call, parameters[index], bytes)) return true;
  host_flags_plain_kernels[hash_index(kernel) % PLAIN_KERNEL_SLOTS] = kernel;
  return false;
}
