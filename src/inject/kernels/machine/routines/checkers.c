#include "inject/kernels/machine/routines/checkers.h"

const struct access_checker *routines_checker_for(const struct memory_access *access,
                                                  const struct memory_side *side) {
  if (access->shape == SHAPE_OPAQUE) return NULL;
  if (access->shape == SHAPE_BULK || access->shape == SHAPE_TENSOR) return &copy_checker;
  if (side->space == MEMORY_SHARED) return &shared_checker;
  if (side->space == MEMORY_LOCAL) return &local_checker;
  return NULL;
}
