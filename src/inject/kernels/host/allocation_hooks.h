// What stopped.c needs of the hooks for allocations. Both need the lock.
#pragma once

#include "inject/kernels/host/allocations.h"
#include "inject/kernels/host/hooks.h"

// The allocation that this free is for, if it is followed and of the right kind. The driver refuses any
// other.
struct allocation *allocation_to_free(const struct checked_call *call);

// Frees what this call has just allocated.
void allocation_undo(const struct checked_call *call);
