// The watcher finds missing updates. `gputally flags` has the compiler call it before each load and store, as
// it would call ThreadSanitizer. Without the recorder nothing is ever mapped, and those calls return at once.
#pragma once

#include "inject/watch_interface.h"

#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

// One load or store.
struct access {
  uintptr_t address;
  size_t bytes;
  uintptr_t caller; // the return address of the compiler's call
};

// What the watcher keeps for each thread.
struct watched_thread {
  uint64_t read_mask;    // the bits of two neighbouring cells that make a read worth a closer look
  bool is_device;        // it is running a compute construct
  bool has_entered_code; // an instrumented function has begun since its launch did
  bool awaits_kernel;    // it has launched a construct on LLVM's device, whose code has not begun
  uint32_t device_depth; // how many functions of LLVM's device it is inside
};
extern _Thread_local struct watched_thread this_thread __attribute__((tls_model("initial-exec")));
void watch_set_side(bool is_device);

extern const struct recorder_calls *recorder; // NULL in a run without gputally
bool watch_is_on(void);

// Ends the watch for good, where going on could give false findings. The report lists the reason.
void watch_stop(const char *why);

// The one lock, for the mappings, the copies under way, sealing and reporting. It keeps errno, and
// revokes all permits.
void watch_lock(void);
void watch_unlock(void);

// Zeroed pages that cost nothing until they are used. On failure it stops the watch, and returns NULL.
void *watch_reserve(size_t bytes);
