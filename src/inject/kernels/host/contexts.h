// What the checker keeps for each CUDA context. Everything here needs the lock.
//
// A context may be destroyed whenever the lock is given up. Keep its serial number then, not a pointer.
#pragma once

#include "base/memory.h"
#include "base/rangemap.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/stack_growth.h"
#include "inject/kernels/shadow/shadow.h"

// Freed allocations are kept apart by what giving them back involves.
enum freed_kind { FREED_TO_DEVICE, FREED_TO_POOL, FREED_TOO_LARGE, FREED_KIND_COUNT };

struct freed_queue {
  struct allocation *oldest, *newest;
  uint64_t bytes;
};

// The allocations that the program has freed and the checker holds back. quarantine.c keeps these.
struct quarantine {
  struct freed_queue queues[FREED_KIND_COUNT];
  uint64_t count, device_bytes, last_number;
  LIST(struct allocation *) pending; // those whose free has not reached the shadow yet
};

// backlog.c keeps these.
typedef LIST(struct chore) chore_list;
struct backlog {
  chore_list waiting;       // in the order of the program's calls
  chore_list queued_marks;  // those that have been put in their stream in this epoch
  uint64_t stream_of_marks; // the identity of the one stream that all marks are for, or 0 if there are none
  bool has_searched;        // a search may have logged faults since the last epoch ended
};

// An epoch ends when all the context's work is known to be done. waits.c keeps these.
struct epoch {
  uint64_t number;                            // from 1
  uint64_t launches_begun, launches_returned; // in the context's whole life
  uint64_t launches_before;                   // those of earlier epochs
  uint64_t only_stream;                       // that this epoch's launches went to, or 0 if there are several
};

// stacks.c keeps these.
struct stack_limit {
  struct stack_growth growth; // that has been allowed for
  uint64_t programs_bytes;    // the limit as the program has it, or 0 until ours is in its place
  uint64_t added_bytes;       // by how much ours is higher
  bool is_put_off;
};

struct context {
  uint64_t handle;
  uint64_t serial; // unlike a handle, it is never used again
  bool is_usable;  // it has been set up, and has not ended
  bool is_dead;    // a kernel has trapped, or did not end
  struct shadow shadow;
  struct windows *windows; // NULL until the first is opened
  struct stack_limit stack_limit;
  struct footprints *footprints; // NULL until a launch is to be traced
  struct tensor_table *tensors;  // NULL until there is a tensor
  uint64_t
      update_batches[2]; // how many there have been, outside graphs and in them; update_queues.c keeps this

  struct rangemap unwritten; // by start: the allocations that may hold unwritten bytes
  bool has_queued_marks;     // some of those have a `marked_in_stream`
  uint64_t mark_count;       // how often memory has been marked as written
  struct backlog backlog;
  struct quarantine quarantine;
  uint64_t padding_cost;     // how much of the budget for padding is spent
  struct rangemap unguarded; // by start: the allocations whose guards have yet to be filled
  struct gpu_user *gpu_user; // its slot in the control file, or NULL; neighbours.c keeps this
  uint32_t reported_losses;  // a bit for each enum loss

  uint64_t unchecked_launches; // those that may have written anywhere
  LIST(uint64_t) exposed;      // the starts of the allocations that such launches were given in this epoch

  // heap.c keeps these.
  bool uses_heap, has_listed_heap;
  uint64_t heap_record_bytes;

  // spills.c keeps these.
  uint64_t spilled_bytes;   // of the host's memory
  uint64_t abandoned_bytes; // of the spills that the program has freed, and that are still mapped

  // memory_pressure.c keeps these.
  uint64_t long_epoch;     // the number of the last one that outlasted an allocation's patience
  double free_memory_seen; // when the device's free memory was last looked at, in clock_seconds

  struct epoch epoch;
  struct recorded_fault *recorded; // one for each slot of the log; NULL until there is a fault
};

// Whether all the kernels that the program has launched are known to have ended.
static inline bool context_is_idle(const struct context *context) {
  return context->epoch.launches_begun == context->epoch.launches_before;
}

typedef LIST(struct context *) context_list;
extern context_list contexts;

// The calling thread's context, set up if need be. NULL if there is none, or if it cannot be set up.
struct context *contexts_current(void);
// These set nothing up, and give NULL for a context that is not usable.
struct context *contexts_find_current(void);
struct context *contexts_find(uint64_t handle);
struct context *contexts_find_serial(uint64_t serial);
// For a context that the driver has ended, and that has no allocations left.
void contexts_forget(uint64_t handle);

// Our own calls for a context go between these two. The second waits for the shadow's stream.
void context_enter(const struct context *context);
void context_leave(const struct context *context);
// In place of context_leave, this waits only if a kernel may be running.
void context_commit_and_leave(struct context *context);
