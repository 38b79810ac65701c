// What the checker keeps for each CUDA context. Everything here needs the lock.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/shadow/pages.h"
#include "inject/kernels/shadow/protocol.h"

struct context {
  uint64_t handle, serial; // a handle may be used again, but not a serial number
  bool usable;
  bool is_dead;    // a kernel has trapped
  uint64_t stream; // our own, which waits for no other
  uint64_t work, log_on_device;
  char *log;
  uint64_t paint, find_unwritten;  // the kernels of inject/kernels/ptx/shadow.ptx
  uint64_t change_windows, survey; // those of inject/kernels/ptx/windows.ptx
  struct windows *windows;
  struct pages pages;
  uint64_t stack_bytes; // the limit that we last set

  struct rangemap unwritten; // by start: the blocks that may hold unwritten bytes
  bool has_promises;
  struct block *oldest_freed, *newest_freed;
  uint64_t freed_bytes, freed_count;
  LIST(uint64_t) handed; // the starts of the blocks given to unchecked kernels since all work was last done
  uint64_t unchecked_launches;

  // A period ends when all the context's work is known to be done.
  uint64_t period, launches_begun, launches_returned, launches_before_period;
  uint64_t only_stream; // that this period's launches went to, or 0 if there are several
  struct told *told;    // by slot; NULL until there is a fault
};

typedef LIST(struct context *) context_list;
extern context_list contexts;

// The calling thread's, set up if need be. NULL if there is none, or if it cannot be set up.
struct context *contexts_current(void);
// These set nothing up.
struct context *contexts_find_current(void);
struct context *contexts_find(uint64_t handle);
// For a context that the driver has ended, and that has no blocks left.
void contexts_forget(uint64_t handle);

// Our own calls for a context go between these two. The second waits for our stream.
void context_enter(const struct context *context);
uint32_t context_leave(const struct context *context);

// Fills in a rewritten unit's constant, which turns its checks on.
uint32_t context_arm(const struct context *context, uint64_t state, uint32_t first_site);

// For the current context. Checks make frames larger, and the driver cannot size a recursive kernel's stack.
void context_deepen_stack(struct context *context);

// Equal for two calls that name the same stream, which the per-thread stream's name does not ensure.
uint64_t stream_identity(uint64_t stream);
// How many captures into graphs are under way in the process.
extern unsigned stream_captures;
bool stream_is_capturing(uint64_t stream);
