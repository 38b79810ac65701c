// The user-mode driver, libcuda, that a program gets, and what is around it.
#pragma once

#include "analyse/system/loader.h"

enum driver_flags {
  DRIVER_STUB = 1,      // the toolkit's, which is only for linking against
  DRIVER_COMPAT = 2,    // a forward-compatibility copy, which brings a newer CUDA to an older kernel module
  DRIVER_PRETENDED = 4, // its release is what --driver said
  DRIVER_WSL = 8,
  DRIVER_CONTAINER = 16,
};

// It owns its strings, each of which is NULL where that is not known.
struct driver {
  char *path;    // with links followed; NULL if there is no driver
  char *reason;  // why the loader chose it
  char *change;  // a shell command that selects the kernel module's own libcuda, if this is another
  char *version; // "580.65.06"
  char *module_version; // NULL if none is loaded
  char *visible;        // CUDA_VISIBLE_DEVICES
  char *device_trouble; // as from machine_device_trouble
  char *gpus;           // their models
  unsigned release, gpu_count, flags;
};

// `choice` is NULL if the loader finds none, and so is `visible` if that is not set.
void driver_describe(struct driver *driver, const struct choice *choice, struct search_paths search,
                     const char *visible);
void driver_free(struct driver *driver);

// Adds those of `wanted` that it lacks, or that are newer than its release where that is all there is to go
// by.
void driver_find_missing(const struct driver *driver, const struct words *wanted, struct words *missing);

// Of any copy of libcuda. The version is released with free(), and is NULL if its file's name has none.
bool driver_file_is_stub(const char *path);
char *driver_file_version(const char *path);
