// Decides which windows (shadow/protocol.h) a context has, and keeps the host's copy of them. Everything here
// needs the lock, and the context to be current.
//
// A missing window costs time and hides a fault, while a wrong one would invent a fault. So where there is
// doubt, there is no window.
#pragma once

#include "inject/kernels/host/suballocations.h"

// What a pointer may reach.
struct reach {
  struct allocation *allocation; // the driver's, which holds the pointer
  struct suballocation target;   // what the pointer stands for: a suballocation, or all of that allocation
  struct range bounds;           // wider than the target where the pointer may stand for a neighbour
};

void windows_free(struct context *context);

// Gives the key this window, for the work that follows in the stream. While its allocation may hold unwritten
// bytes, the shadow is surveyed now and then. It needs a windows_flush.
void windows_open(struct context *context, uint64_t stream, uint64_t key, const struct reach *reach);
// For work whose arguments are not known: widens the windows of suballocations to their whole allocations. It
// needs a windows_flush.
void windows_widen_suballocations(struct context *context, uint64_t stream);
// For work that finds its pointers in memory: brings a few allocations' windows up to date. It needs a
// windows_flush.
void windows_sweep(struct context *context, uint64_t stream);
// Queues the changes that have been gathered, all of which were for this stream.
void windows_flush(struct context *context, uint64_t stream);

// Opens the window of an allocation's start, which holds for any kernel.
void windows_open_allocation(struct allocation *allocation);
// Closes the windows of all pointers into the allocation: before a launch in the stream, or IN_OWN_STREAM.
void windows_close_allocation(const struct allocation *allocation, uint64_t stream);

// For memory that is about to become unwritten. It gives the address on the device of the first window in the
// range that may say that bytes are ready, and moves the range's start past it. 0 if there is none.
uint64_t windows_take_ready_one(struct context *context, struct range *range);

// What the window with this serial number stood for. NULL if that is too long ago.
const struct suballocation *windows_target_of(const struct context *context, uint64_t serial);
