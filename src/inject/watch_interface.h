// Between the recorder, which sees a program's directives, and the watcher (inject/watch/), which sees its
// loads and stores. A program links the watcher, and may be run under a later gputally than it was built
// with.
#pragma once

#include "format/description.h"
#include "format/event.h"

#include <stdbool.h>

enum { WATCH_INTERFACE_VERSION = 2 }; // raise it with any change here, or to the records that are used here

// One variable or array section of a directive.
struct watched_item {
  struct event event; // an EVENT_MAP, EVENT_UNMAP or EVENT_REQUIRE, with its thread and stack
  bool is_openmp, is_async;
  bool has_own_memory; // its device has, as LLVM's does
  bool follows_kernel; // it is announced before its compute construct runs, but happens afterwards
  const char *name;    // the runtime's, or NULL
};

// A compute construct that is about to run.
struct watched_launch {
  bool is_openmp;
  const void *caller; // the directive's return address
  // NULL under GCC, which runs the construct in the host's own memory. LLVM's CPU device has copies.
  void *(*device_address)(const void *host, int device);
};

// What the recorder calls, from any thread.
struct watcher_calls {
  void (*apply)(const struct watched_item *item);
  void (*exempt)(uint64_t address, uint64_t bytes);     // the runtime keeps these bytes up to date by itself
  void (*exempt_mapping)(uint64_t address);             // the mapping there may be changed unseen from now on
  void (*begin_loan)(uint64_t address, uint32_t depth); // a region uses its device address; see watch/loans.h
  void (*end_loans)(uint32_t depth);
  void (*note_device_memory)(void);                          // the program allocated some for itself
  void (*forget)(uint64_t address, uint64_t bytes);          // host memory is going away. It takes no lock.
  bool (*begin_launch)(const struct watched_launch *launch); // false if the watcher has stopped
  bool (*end_launch)(void);                                  // whether its accesses were seen
  void (*stop)(const char *why);
};

// What the watcher calls, from any thread.
struct recorder_calls {
  uint32_t (*stack_from)(uint64_t return_address); // this thread's stack, from that frame outwards
  uint32_t (*stack_of)(uint64_t return_address);   // a stack of that one frame
  void (*report)(const struct conflict_description *conflict);
  void (*note_gap)(const char *why);
  void (*declare_globals)(void); // gives `apply` the declared globals of code that was loaded since last time
};

// The recorder exports this. NULL unless the process is being recorded and the versions agree.
const struct recorder_calls *gputally_join_watcher(unsigned version, const struct watcher_calls *calls);
