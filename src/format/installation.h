// What is known about an installed driver or library. analyse/system/ finds it out from the files, a
// recording keeps it, and the model reads it back.
#pragma once

// Recordings store these: add to them, never renumber.
enum driver_flags {
  DRIVER_STUB = 1,      // the toolkit's, which is only for linking against
  DRIVER_COMPAT = 2,    // a forward-compatibility copy, which brings a newer CUDA to an older kernel module
  DRIVER_PRETENDED = 4, // its release is what --driver said
  DRIVER_WSL = 8,
  DRIVER_CONTAINER = 16,
};

// A copy of libcuda, and what is around it. It owns its strings, each of which is NULL where that is not
// known.
struct driver {
  char *path;           // with links followed; NULL if there is no driver
  char *reason;         // why the loader chose it
  char *change;         // a shell command that selects the kernel module's own libcuda, if this is another
  char *version;        // "580.65.06"
  char *module_version; // NULL if none is loaded
  char *visible;        // CUDA_VISIBLE_DEVICES
  char *device_trouble; // what is wrong with the GPUs' device files
  char *gpus;           // their models
  unsigned release, gpu_count, flags;
};

// A program or library that uses CUDA. It owns its strings, each of which is NULL where that is not known.
struct library {
  char *path, *version;
  char *package, *package_version, *manager; // what installed it
  char *gpu_code;                            // the architectures that it has code for
  char *missing;                             // functions that it wants and will not get, with spaces between
  unsigned runtime;                          // the major release of the CUDA runtime in it, or 0
  unsigned ptx_release;                      // what the newest of its PTX needs, or 0
};

// These release the strings, and leave the struct zeroed.
void driver_free(struct driver *driver);
void library_free(struct library *library);
