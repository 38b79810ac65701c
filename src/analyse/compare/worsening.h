// Whether a finding that is in both reports has become worse.
#pragma once

#include <jansson.h>
#include <stdint.h>

// How, to be released with free(); NULL if it has not. `threads` is how many the later run had, or 0.
char *worsening_of(const json_t *earlier, const json_t *later, uint64_t threads);
