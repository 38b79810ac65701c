// --kernel-filter and --kernel-exclude.
#pragma once

#include "format/spool.h"

#include <stdbool.h>

// Whether one of the globs, each ended by a line break, matches the kernel's name as the linker has it, as
// qualified by its namespaces, or alone. No globs match everything.
bool filter_matches(const char *globs, const char *kernel);

// Why the user's options leave this kernel without checks, or NULL if they do not.
const char *filter_leaves_out(const struct control *control, const char *kernel);
