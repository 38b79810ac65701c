// Checks that a file's CUDA symbols will be found, in the libraries that the loader gives it.
#pragma once

#include "tools/doctor/doctor.h"

// One file of a linkage, and how the loader came to choose it.
struct loaded {
  struct binary *binary;
  const struct choice *choice; // NULL for the root
};

// A program or library, and all that it loads at its start.
struct linkage {
  struct choices choices;
  LIST(struct loaded) files; // the root first
  bool is_resolved;
};

// Takes over `root`. Says in the findings if its libraries cannot be listed.
void linkage_open(struct linkage *linkage, struct doctor *doctor, struct binary *root);
void linkage_close(struct linkage *linkage);
const struct binary *linkage_root(const struct linkage *linkage);

// Adds findings for libraries that are not found, and for symbols that no library has. Symbols of the driver
// and NVML that are only too new are left to the caller.
void linkage_check(const struct linkage *linkage, struct doctor *doctor);
// Adds findings only for libraries that were found, but are too old to have a symbol.
void linkage_check_versions(const struct linkage *linkage, struct doctor *doctor);
