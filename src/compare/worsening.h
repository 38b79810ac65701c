// Whether a finding that is in both reports has become worse.
#pragma once

#include <jansson.h>

// How, to be released with free(); NULL if it has not.
char *worsening_of(const json_t *earlier, const json_t *later);
