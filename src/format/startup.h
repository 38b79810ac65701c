// The descriptions of how a process found its driver. format/description.h has the rules for changing them.
#pragma once

#include <stdint.h>

// The settings under which the process ran.
struct surroundings_description {
  uint64_t pretended_release; // as --driver gave it, or 0
  uint64_t has_visible_devices;
  const char *library_path, *preload, *visible_devices; // the values of those environment variables
  const char *hidden_symbols;                           // the globs of --hide-symbol
};

enum lookup_flags {
  LOOKUP_FOUND = 1,
  LOOKUP_HIDDEN = 2,     // by --hide-symbol
  LOOKUP_BY_DRIVER = 4,  // through cuGetProcAddress, not dlsym
  LOOKUP_IN_LIBRARY = 8, // during a recorded call of a library, such as cuFileDriverOpen
};

// The process asked for a function by its name.
struct lookup_description {
  uint64_t flags; // lookup_flags
  uint64_t return_address;
  uint64_t stack; // only if it was not found
  const char *symbol;
};

enum start_step {
  START_OPEN = 1,    // dlopen is about to be asked for libcuda
  START_VERSION = 2, // cuDriverGetVersion
  START_INIT = 3,    // cuInit
  START_CUFILE_FALLS_BACK = 4,
};

struct start_description {
  uint64_t step; // an enum start_step
  uint64_t status;
  uint64_t release; // for START_VERSION: what the program was told
  uint64_t return_address;
  uint64_t function; // the address of the one that was called
  uint64_t stack;
};

// The copy of libcuda that a process with trouble in starting had, as the analysis found it afterwards.
struct driver_description {
  uint64_t release, gpu_count;
  uint64_t flags;          // the driver_flags of format/installation.h, which also explains the texts
  const char *module_path; // as the process had it, or empty if none was loaded
  const char *path, *reason, *change, *version, *module_version, *device_trouble, *gpus;
};

enum library_flags {
  LIBRARY_LINKS_MISSING = 1, // it is linked to functions that --driver or --hide-symbol would take away
  LIBRARY_BINDS_NOW = 2,     // and the loader looks for them all before it starts
};

// A program or library that had a part in that trouble. format/installation.h explains the fields.
struct library_description {
  uint64_t runtime, ptx_release;
  uint64_t flags; // library_flags
  const char *path, *version, *package, *package_version, *manager, *gpu_code, *missing;
};
