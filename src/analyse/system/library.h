// A program or library that uses CUDA: where it came from, and what it asks of the driver.
#pragma once

#include "analyse/system/binary.h"
#include "base/words.h"
#include "format/installation.h"

// Fills in all but `missing`. `binary` is NULL if the file cannot be read.
void library_describe(struct library *library, const char *path, const struct binary *binary);

// The major release of the CUDA runtime that is, or is linked into, this file; or 0.
unsigned library_runtime(const struct binary *binary);

// Adds the functions of the driver and NVML that the file cannot start without.
void library_requirements(const struct binary *binary, struct words *names);

// libcufile gives up at the first look-up that fails, but for these.
bool cufile_can_do_without(const char *name);

// Adds the functions that the file looks up by name along with `anchor`, that one included. A compiler keeps
// such a list together, and apart from the optional look-ups of a CUDA runtime in the same file.
void library_lookups(const struct binary *binary, const char *anchor, struct words *names);
