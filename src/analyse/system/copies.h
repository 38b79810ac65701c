// Finds the copies of a library that the loader did not pick.
#pragma once

#include "analyse/system/loader.h"

// Adds the files whose names match a glob, wherever CUDA's libraries are usually kept, and in the Python or
// conda environment that holds the file `near`, which may be NULL. Links to the same file count once.
void copies_find(const char *name, struct search_paths search, const char *near, struct words *paths);
