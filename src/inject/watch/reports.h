// Hands what the watcher finds to the recorder. Both functions need the lock.
#pragma once

#include "inject/watch/mappings.h"

// True the first time that this load or store is at fault in this way. `cause` tells the ways apart.
bool reports_is_new(struct access access, uint64_t cause);

// Adds the access, which this thread is making, and the mapping, which may be NULL.
void reports_add(struct conflict_description conflict, struct access access, const struct mapping *mapping);
