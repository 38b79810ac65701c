// Tells the watcher (inject/watch/) of directives, and records what it finds. For any thread.
//
// Only a program that was built with `gputally flags` has a watcher. In any other, samples.h
// stands in for it, and is told what concerns it.
#pragma once

#include "inject/record/offload/offload.h"
#include "inject/record/offload/samples.h"
#include "inject/watch_interface.h"

extern _Atomic(const struct watcher_calls *) watcher; // NULL if there is none

// These three need a watcher. The first is for each mapping event, once that has been recorded.
void watcher_apply(const struct construct *construct, enum record_type type, const struct event *event,
                   const char *name);
// The second stands in for call_record_around, for a compute construct.
uint64_t watcher_run_construct(const struct construct *construct, struct event *event);
// The third is for a compute construct that runs on the host. Inside another, that is reverse offload.
void watcher_note_host_construct(void);

// For a global that is on the device from the start.
void watcher_declare(uint64_t address, uint64_t bytes);

// Whether the calls below have any effect.
static inline bool watcher_is_wanted(void) { return watcher || samples_are_taken(); }

// watch_interface.h explains these.
static inline void watcher_exempt(uint64_t address, uint64_t bytes) {
  if (watcher) watcher->exempt(address, bytes);
}
static inline void watcher_exempt_mapping(uint64_t address) {
  if (watcher) watcher->exempt_mapping(address);
  if (samples_are_taken()) samples_exempt(address);
}
static inline void watcher_begin_loan(uint64_t address, uint32_t depth) {
  if (watcher) watcher->begin_loan(address, depth);
  if (samples_are_taken()) samples_exempt(address);
}
static inline void watcher_end_loans(uint32_t depth) {
  if (watcher) watcher->end_loans(depth);
}
static inline void watcher_note_device_memory(void) {
  if (watcher) watcher->note_device_memory();
}
static inline void watcher_forget(uint64_t address, uint64_t bytes) {
  if (watcher) watcher->forget(address, bytes);
}
static inline void watcher_stop(const char *why) {
  if (watcher) watcher->stop(why);
  samples_stop();
}
