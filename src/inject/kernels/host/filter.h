// --kernel-filter.
#pragma once

#include <stdbool.h>

// Whether one of the globs, each ended by a line break, matches the kernel's name as the linker has it, as
// qualified by its namespaces, or alone. No globs match everything.
bool filter_matches(const char *globs, const char *kernel);
