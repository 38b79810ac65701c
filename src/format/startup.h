// The numbers in the descriptions of how a process found its driver. They are stored in users' files.
#pragma once

// DESCRIBE_LOOKUP: these flags, the caller's return address, and a stack if it was not found.
enum lookup_flags {
  LOOKUP_FOUND = 1,
  LOOKUP_HIDDEN = 2,     // by --hide-symbol
  LOOKUP_BY_DRIVER = 4,  // through cuGetProcAddress, not dlsym
  LOOKUP_IN_LIBRARY = 8, // during a recorded call of a library, such as cuFileDriverOpen
};

// DESCRIBE_START: the step, its status, a value, the caller's return address, the address of the function
// that was called, and a stack.
enum start_step {
  START_OPEN = 1,    // dlopen is about to be asked for libcuda
  START_VERSION = 2, // cuDriverGetVersion; the value is what the program was told
  START_INIT = 3,    // cuInit
  START_CUFILE_FALLS_BACK = 4,
};
enum { START_NUMBERS = 6 };

// The last number of DESCRIBE_LIBRARY.
enum library_flags {
  LIBRARY_LINKS_MISSING = 1, // it is linked to functions that --driver or --hide-symbol would take away
  LIBRARY_BINDS_NOW = 2,     // and the loader looks for them all before it starts
};
