// What a load or a store does to the shadow. For any thread, and any memory. Nothing here changes errno.
#pragma once

#include "inject/watch/watch.h"

// For one value.
void accesses_read(struct access access);
// For many values that are about to be read. Their size is `element_bytes`, or 0 if that is not known.
void accesses_read_all(struct access access, size_t element_bytes);
// For the source of a copy.
void accesses_copy_from(struct access access);

// To be called before the bytes change.
void accesses_write(struct access access);
// The same for a buffer that input may fill, or leave as it is.
void accesses_receive(struct access access);

// Whether the byte is mapped, or was left stale when its mapping ended.
bool accesses_may_matter(uintptr_t address);
