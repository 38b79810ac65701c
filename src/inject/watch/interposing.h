// For the functions that the watcher defines in front of another library's. All keep errno.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The function that ours stands in front of. `library` has it, and is asked if it came later, with a plug-in.
void *interposing_real(_Atomic(void *) *cache, const char *library, const char *name);
#define REAL(cache, library, name) ((__typeof__(&(name)))interposing_real(cache, library, #name))

// Whether every library's calls of this function reach ours. They do not if only a library links the watcher.
bool interposing_comes_first(const char *name);

// The same for that library's functions that the recorder defines too, and passes on to the next definition.
bool interposing_comes_before(const char *library);

// The function that the code at `caller` would be bound to, or NULL.
void *interposing_seen_by(_Atomic(void *) *cache, uintptr_t caller, const char *name);
