// --repair: unmaps stale mappings before the next mapping call, so that the program gets past them.
//
// Never from inside free, where the allocator or the runtime may hold a lock. For any thread.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct construct;

// Remembers the watched addresses in a range of host memory that is going away.
void repair_note_loss(uintptr_t start, size_t bytes);

// Unmaps whatever is still mapped at those addresses.
void repair_before_mapping(const struct construct *construct);
