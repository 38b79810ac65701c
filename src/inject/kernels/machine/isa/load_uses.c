#include "inject/kernels/machine/isa/load_uses.h"

#include "base/memory.h"

struct load_use *load_uses_find(const struct code *code, bool is_kernel) {
  (void)is_kernel;
  struct load_use *uses = memory_zeroed(code->count * sizeof *uses);
  for (uint32_t index = 0; index < code->count; index++) uses[index].copied_load = NO_LOAD;
  return uses;
}
