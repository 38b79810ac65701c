#include "inject/record/cuda/memory_kinds.h"

#include "inject/record/cuda/cuda_driver.h"
#include "runtimes/cuda/cuda_abi.h"

enum memory_kind memory_kind_of(const struct call *call, uint64_t address) {
  static _Atomic(void *) cache;
  int (*get_attributes)(unsigned, const int *, void **, uint64_t) =
      cuda_driver_function(call, &cache, "cuPointerGetAttributes");
  static const int attributes[] = {ABI_POINTER_MEMORY_TYPE, ABI_POINTER_IS_MANAGED};
  unsigned type = 0, is_managed = 0;
  if (!get_attributes || get_attributes(2, attributes, (void *[]){&type, &is_managed}, address))
    return MEMORY_PAGEABLE;
  if (is_managed) return MEMORY_MANAGED;
  if (type == ABI_MEMORY_DEVICE) return MEMORY_DEVICE;
  return type == ABI_MEMORY_HOST ? MEMORY_PINNED : MEMORY_PAGEABLE;
}
