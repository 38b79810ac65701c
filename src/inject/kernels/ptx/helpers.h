// The functions that checks call, from helpers.ptx.
#pragma once

// Their text, to follow a unit's preamble. It is released with free().
char *helpers_text(const char *state_name);
