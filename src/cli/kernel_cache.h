// The folder in which --kernels keeps rewritten PTX.
#pragma once

#include "format/spool.h"

// Makes the folder, clears out what has long gone unused, and names it in `control` and in the environment
// of the program to come. Where there can be none, the run goes without.
void kernel_cache_prepare(struct control *control);
