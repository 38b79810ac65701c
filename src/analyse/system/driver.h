// The user-mode driver, libcuda, that a program gets, and what is around it.
#pragma once

#include "analyse/system/loader.h"
#include "format/installation.h"

// `choice` is NULL if the loader finds none, and so is `visible` if that is not set.
void driver_describe(struct driver *driver, const struct choice *choice, struct search_paths search,
                     const char *visible);

// Adds those of `wanted` that it lacks, or that are newer than its release where that is all there is to go
// by.
void driver_find_missing(const struct driver *driver, const struct words *wanted, struct words *missing);

// Of any copy of libcuda. The version is released with free(), and is NULL if its file's name has none.
bool driver_file_is_stub(const char *path);
char *driver_file_version(const char *path);
