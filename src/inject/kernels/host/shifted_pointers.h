// Gathers what tells an overrun from a shifted pointer. It needs the lock, and the context to be current.
//
// A program may pass `array - first`, and index that from `first` on. If such a pointer happens to lie in
// another allocation, each of its accesses looks like an overrun of that one. What differs is all that a
// launch does through the pointer: with a shifted one it stays inside one array, and sooner or later covers
// most of it.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/host/contexts.h"

// For a fault in this slot of the log that has FAULT_MAY_BE_SHIFTED, once its launch has ended. Gives the
// flags to add. It waits.
uint64_t shifted_pointers_weigh(struct context *context, size_t slot, const struct kernel_fault *fault);
