// Matches names against the lists of globs in the run's control file, where each is ended by a line break.
#pragma once

#include <stdbool.h>

bool globs_match(const char *globs, const char *name);
