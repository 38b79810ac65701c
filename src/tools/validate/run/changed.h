// Finds whether a validation's inputs have changed, so that resuming never keeps a result that is out of
// date.
#pragma once

#include "tools/validate/matrix.h"

#include <time.h>

// Whether the file, or one under the folder, has changed since that time. git's own files and the output
// folder do not count. `path` may be NULL, or a data set's plain value.
bool changed_under(const struct matrix *matrix, const char *path, struct timespec since);

// Whether a file that the workflow's commands name has changed, such as a program, a script or a
// configuration.
bool changed_named_file(const struct matrix *matrix, const struct workflow *workflow,
                        const struct values *values, struct timespec since);
