// Finds a cubin's PTX in Triton's cache, which has a folder for each kernel with every stage of its
// compilation. For any thread.
#pragma once

#include "base/slice.h"

// Released with free(); NULL if there is none. `path` names the file that the cubin was read from, or is
// NULL. If the cubin is Triton's but its PTX is not found, `*why_none` is given the reason.
char *triton_find_ptx(struct slice cubin, const char *path, const char **why_none);
