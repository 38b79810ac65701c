// Moves sites' locations up past the user's own wrappers round the GPU's calls.
//
// A function is a wrapper if the user names it, or if it is seen to serve several callers and only passes
// their request on. docs/findings.md gives the rule for that in full.
#pragma once

#include "analyse/findings/sites.h"

void wrappers_look_through(struct sites *sites, const struct history *history, const char *const *globs);
