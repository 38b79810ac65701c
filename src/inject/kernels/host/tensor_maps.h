// Remembers what each tensor map describes, in a table that kernels read (shadow/protocol.h). A map is
// opaque, so all that is used of it is that equal bytes mean the same. Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// The start of the tensor that the map at this host address describes, or 0 if that is not known.
uint64_t tensor_maps_base(const struct context *context, const void *map);
