// "Where did the rest go": a process's device memory, in use, cached by a pool, or outside the pools.
#pragma once

#include "model/holdings.h"

// "1.2 GB: 800 MB in use in PyTorch's pool, 300 MB cached by it, 100 MB outside pools". Released with free().
char *memory_sentence(const struct memory_use *use, unsigned pools);
