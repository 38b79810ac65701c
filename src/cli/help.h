// What --help and `gputally help` print.
#pragma once

#include "base/error.h"

#include <stdio.h>

// `topic` is a command's name, "options", or NULL for the overview. False if it is none of these.
bool help_write(FILE *out, const char *topic, struct error *error);

// The topic that lists every option.
#define HELP_ON_OPTIONS "options"
