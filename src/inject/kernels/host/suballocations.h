// The allocations that the program's own pools announce inside the driver's. Everything here needs the lock.
//
// They narrow the windows of later launches. The shadow knows only of those that are tensors (tensors.h): any
// other pool may hand out bytes that it has written, or fill its whole arena at once.
#pragma once

#include "inject/kernels/host/allocations.h"

// The same type can stand for a whole allocation, which has no call sites.
struct suballocation {
  uint64_t start, bytes;
  uint64_t acquired_at; // the number of a call site
  uint64_t released_at; // likewise, or 0 while it is live
  uint64_t serial;      // it rises with each new one
};

static inline struct suballocation suballocation_of_whole(const struct allocation *allocation) {
  return (struct suballocation){.start = allocation->start, .bytes = allocation->bytes};
}

static inline struct range suballocation_range(const struct suballocation *suballocation) {
  return (struct range){suballocation->start, suballocation->start + suballocation->bytes};
}

void suballocations_add(const struct checked_call *call, uint64_t start, uint64_t bytes);
// Releases the one that starts there, or with `bytes` all that start in that range.
void suballocations_release(const struct checked_call *call, uint64_t start, uint64_t bytes);
// Forgets all that overlap the range.
void suballocations_forget_within(struct range range);

// One that has been released is still found, until another takes its place.
const struct suballocation *suballocations_at(uint64_t address);
const struct suballocation *suballocations_after(uint64_t address);
const struct suballocation *suballocations_at_or_below(uint64_t address);
