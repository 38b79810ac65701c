// Records when host memory that was mapped to a device goes away: free, realloc, delete and munmap.
//
// The recorder does not count references. It remembers where mappings began, and records the end of any
// allocation that held such an address; the model knows whether it was still mapped.
#pragma once

#include <stdint.h>

// Watches the block that holds `address`. For any thread. Keeps errno.
void host_memory_watch(uintptr_t address);

// What to call in place of the operator delete of this mangled name, or NULL if it needs no replacing.
void *host_memory_delete_hook(const char *name);
