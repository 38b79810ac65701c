// Follows the calls of the device's malloc and free, so that shadow/heap.ptx can keep the heap's shadow.
#pragma once

#include "inject/kernels/ptx/passes.h"

extern const struct pass heap_calls_pass;

// Copies a statement that lies between a call's first argument and the call itself. The argument of free is
// replaced by what its check gave.
void heap_calls_copy(struct writer *writer, const struct statement *statement);
