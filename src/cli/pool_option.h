// Reads the value of --pool: "ALLOC,FREE", where each is a name, with its arguments in brackets if need be.
#pragma once

#include "base/error.h"
#include "format/spool.h"

bool pool_option_parse(const char *value, struct pool_function pair[2], struct error *error);
