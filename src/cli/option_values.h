// Reads the value of one option into the options.
#pragma once

#include "cli/option_table.h"

// `value` is NULL for an option that takes none, and must outlive the options. False, with the cause, if it
// is not valid.
bool option_apply(struct options *options, enum option_id option, const char *value, struct error *error);

// Reads the assembler's limits, which are in the environment.
bool parse_assembler_limits(struct options *options, struct error *error);
