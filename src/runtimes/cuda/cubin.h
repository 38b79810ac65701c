// Reads what a cubin, the ELF file of a GPU's machine code, says of its kernels.
#pragma once

#include "base/slice.h"

#include <stdbool.h>

typedef void cubin_visitor(const char *kernel, unsigned registers, void *context);

// Calls `visit` for each kernel whose registers are stated. What is damaged is passed over.
void cubin_list_kernels(struct slice cubin, cubin_visitor *visit, void *context);

// Whether the linker has found that the depth of a kernel's calls has no bound.
bool cubin_has_unbounded_stack(struct slice cubin);

// Whether it was built with -lineinfo or -G.
bool cubin_has_lines(struct slice cubin);
