// Repairs the dynamic loader's state in a child that was forked while another thread was in dlopen, dlclose
// or dl_iterate_phdr.
//
// glibc gives such a child a list of objects that is locked for ever, or marked as half changed. A program
// that only calls what it has loaded never notices. The recorder walks that list and opens its members, so it
// would hang, or die by the loader's assertion.
#pragma once

#include <stdbool.h>

// Finds the loader's lock and state. Call it once, before any fork.
void loader_state_find(void);

// Unlocks the list and marks it as consistent. Call it in the child of a fork, before that has other threads.
void loader_state_mend(void);

// Whether the list may hold objects that are half loaded, or unmapped. Then only those whose code is in use
// may be opened, and none closed.
bool loader_state_is_torn(void);
