// The files that reports are written to. A path of "-" is standard output.
#pragma once

#include "base/error.h"

#include <stdio.h>

bool files_want_colour(FILE *out);

// NULL on failure, which files_close then explains.
FILE *files_open(const char *path);
bool files_close(FILE *out, const char *path, struct error *error);

// The nearest folder from this one up that has a .git; else this one. Released with free().
char *files_find_repository(const char *folder);
