// Finds what a misspelt name was meant to be.
#pragma once

#include "base/words.h"

// The known name that `name` is most likely a misspelling or an abbreviation of, or NULL. Case does not
// count. The result points into `known`.
const char *spelling_nearest(const char *name, const struct words *known);
