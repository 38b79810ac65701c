// The files that a command reads, which none of its outputs may replace.
#pragma once

#include "cli/options.h"

// What the file is to this command, such as "the baseline"; or NULL if it is no input.
const char *inputs_role_of(const struct options *options, const char *path);

// The log that `doctor` looks for when it is given none.
const char *inputs_default_log(void);

// The first file of this name on PATH that is a program; or the name itself, if it has a slash or there is
// none. Released with free().
char *inputs_find_program(const char *name);
