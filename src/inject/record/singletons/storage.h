// Where the program's global and thread-local variables lie in memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A module's writable data, or one thread's copy of its thread-local data.
struct storage {
  uintptr_t start, bytes;
  uintptr_t module; // an address in it
  uintptr_t bias;   // from the addresses in its file to those in memory
  const char *path; // the loader's name for it, in memory that may be gone
  bool is_thread_local;
};

// A thread's part of the list. It is in the thread's workspace.
enum { MOST_THREAD_LOCAL_MODULES = 64 };
struct thread_storage {
  _Atomic size_t count;
  struct storage modules[MOST_THREAD_LOCAL_MODULES];
};

// Brings the list up to date with the loader's, for the process and for the calling thread.
void storage_update(void);
// In a forked child, which has none of its parent's other threads.
void storage_forget_other_threads(void);

// Calls `visit` for each stretch of memory to search. It takes no lock, and reads no more than 16 MiB of a
// module whose variables it cannot tell apart. `memory` is from own_memory_open.
typedef void storage_visitor(const struct storage *storage, uintptr_t start, size_t bytes, void *context);
void storage_visit(int memory, storage_visitor *visit, void *context);

// The storage that holds `address`, or NULL.
const struct storage *storage_holding(uintptr_t address);
