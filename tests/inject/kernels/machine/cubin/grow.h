// Makes every kind of change to a cubin, and leaves what its kernels compute as it was.
//
// Each function's text doubles, and it gets more registers and stack. Each instruction with a relocation or a
// mark is moved to the new half, and reached by a branch, unless it is a branch itself. A kernel that loads
// GROWN_PLACEHOLDER gets the first word of a new constant instead, by way of its new stack and a new
// register.
#pragma once

#include "inject/kernels/machine/cubin/rewrite.h"

#define GROWN_CONSTANT "added_constant"
#define GROWN_MANIFEST "the manifest\n"
enum { GROWN_REGISTERS = 8, GROWN_STACK_BYTES = 2048 }; // more stack than a context has by default
enum { GROWN_PLACEHOLDER = 0x7fed7fed, GROWN_FIRST_VALUE = 41 };

bool grow(struct cubin_rewrite *rewrite, const struct cubin *cubin, struct error *error);
