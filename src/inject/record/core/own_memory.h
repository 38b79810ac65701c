// Reads this process's memory where it may have been unmapped or protected, without raising a signal.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A descriptor for own_memory_read, to be closed before the program goes on; or -1.
int own_memory_open(void);

// How many of the bytes at `address` could be read.
size_t own_memory_read(int memory, uintptr_t address, void *buffer, size_t bytes);

// The word at `address`, or 0 if it cannot be read. Keeps errno.
uint64_t own_memory_word(uintptr_t address);
