// Reads a report that --json wrote, perhaps in an earlier release.
#pragma once

#include "base/error.h"

#include <jansson.h>

// NULL if the file is not a report that this version can read.
json_t *saved_report_read(const char *path, struct error *error);
