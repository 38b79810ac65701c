// A set of host addresses, kept to a multiple of 8 bytes. For any thread; readers take no lock and write
// nothing, so threads that only free memory do not slow each other down.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// False if there is no memory for it.
bool address_set_add(uintptr_t address);

// A quick test. If it says no, so would address_set_find.
bool address_set_may_hold(uintptr_t start, size_t bytes);

// Whether any address in the range is in the set. With `remove`, none is afterwards.
bool address_set_find(uintptr_t start, size_t bytes, bool remove);
