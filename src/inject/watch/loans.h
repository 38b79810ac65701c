// Regions in which GCC lends the program a mapping's device address: `host_data`, and `use_device_ptr` or
// `use_device_addr`. With one memory that is the host's address too, so the side of an access does not show.
//
// If the address goes to MPI, that is the region's purpose, and MPI's accesses are the device's. Otherwise
// the program may keep the address for any use, and the mapping is exempt from the region's end on.
#pragma once

#include "inject/watch/watch.h"

// These all take the lock. `depth` is a number that grows as the thread's regions nest.
void loans_begin(uint64_t address, uint32_t depth);
// Ends this thread's loans that began at a greater depth.
void loans_end(uint32_t depth);

// MPI is given a buffer at this address. True if that is a device address. `is_followed` is false if what MPI
// does to it is not known.
bool loans_give_to_mpi(uintptr_t address, bool is_followed);

// True if the host reads a mapping that is lent. That may be through its device address, so it becomes
// exempt.
bool loans_excuse_read(uintptr_t host);
