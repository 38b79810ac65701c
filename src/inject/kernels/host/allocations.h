// The program's allocations, from their making until they leave the quarantine. Everything here needs the
// lock.
//
// An allocation is padded at its end only, so its address is the driver's own, as IPC and peers need. It may
// have no padding at all (padding.h).
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/host/contexts.h"

enum allocation_kind {
  ALLOCATION_DEVICE,
  ALLOCATION_STREAM_ORDERED, // from one of the driver's memory pools
  ALLOCATION_MANAGED,
  ALLOCATION_PINNED,
  // The checker never frees or holds back these two.
  ALLOCATION_IN_GRAPH, // graph_blocks.h
  ALLOCATION_RESERVED, // mappings.h; it is only in the table, and not in the shadow
};

// A larger request is bound to fail, and padding it could overflow.
#define MOST_ALLOCATION_BYTES ((uint64_t)1 << 48)

struct allocation {
  struct context *context;
  enum allocation_kind kind;
  uint64_t start;
  uint64_t bytes; // as the program asked for; 0 for a spacer
  uint64_t padded_bytes;
  uint64_t padding_cost;     // what it takes of its context's budget
  struct allocation *spacer; // an allocation of nothing but padding that lies before this one, or NULL

  bool is_in_hosts_pool;     // its pool is of managed or host memory
  bool shares_shadow;        // its whole pages have no shadow of their own, and count as written
  bool has_suballocations;   // a pool has announced some inside it
  bool is_use_judged;        // whether it was used has been reported, or cannot be told
  uint64_t marked_in_stream; // the identity of a stream in which a mark of all its bytes is queued, or 0
  uint64_t made_at;          // its context's count of launches and marks, when it was made
  uint64_t chore_count;      // how often its context's backlog names it

  // For a segment of a pool of tensors (tensors.h)
  enum tensor_pool pool;
  uint64_t pools_stream; // the identity of the stream whose tensors it holds, or 0 until that is known
  uint64_t pool_end;     // no tensor has lain beyond this
  bool is_for_graphs;    // that stream has been captured
  bool is_exported;      // another process or a network card may write it

  bool has_guards, has_size_note;
  uint64_t guarded_in_stream;  // the identity of the program's stream that fills its guard, or 0
  uint64_t guards_verified_at; // its context's count of unchecked launches, when the guards were last whole
  uint64_t
      suspects[FAULT_MOST_LAUNCHES]; // the call sites of such launches that were given it since, then zeros
  bool is_exposed;                   // it is on its context's list of that name

  bool is_freed;
  uint64_t freed_event;     // for a free in stream order: it happens when the free would have
  uint64_t freed_in_stream; // that stream's identity, until the free has reached the shadow
  bool was_waited_for;
  uint64_t number_in_quarantine;
  struct allocation *next_in_quarantine;
};

// By start.
extern struct rangemap allocations;

// Set once memory may be written by a context other than its own.
extern bool allocations_start_written;
// Set once any physical memory has been exported. It is not followed where that is mapped.
extern bool allocations_mapped_are_exported;

static inline bool allocation_is_exported(const struct allocation *allocation) {
  return allocation->is_exported ||
         (allocation->kind == ALLOCATION_RESERVED && allocations_mapped_are_exported);
}

static inline struct range allocation_range(const struct allocation *allocation) {
  return (struct range){allocation->start, allocation->start + allocation->bytes};
}

static inline struct range allocation_padded_range(const struct allocation *allocation) {
  return (struct range){allocation->start, allocation->start + allocation->padded_bytes};
}

static inline bool allocation_is_padded(const struct allocation *allocation) {
  return allocation->padded_bytes > allocation->bytes;
}

static inline bool allocation_may_be_unwritten(const struct allocation *allocation) {
  if (allocation->pool) return !allocation->is_freed;
  return rangemap_get(&allocation->context->unwritten, allocation->start);
}

// Whether the program has it: it is not a spacer, and not in the quarantine.
static inline bool allocation_is_programs(const struct allocation *allocation) {
  return allocation->bytes && !allocation->is_freed;
}

// Whether the host and all contexts can reach it without a copy.
bool allocation_is_seen_by_host(const struct allocation *allocation);

// What the checker gives up so as not to harm the program.
enum loss {
  LOSS_OF_QUARANTINE,
  LOSS_OF_INITIALISATION,
  LOSS_OF_PADDING,
  LOSS_OF_SHADOW,
  LOSS_OF_SEARCHES,
  LOSS_OF_TIME,
  LOSS_BY_SPILL,
  LOSS_OF_GAPS,
  LOSS_OF_EXPORTED_TENSORS,
  LOSS_OF_TENSORS_BESIDE_GRAPHS,
  LOSS_OF_TENSORS_ELSEWHERE,
};
// Each is reported once for a context.
void allocations_report_loss(struct context *context, enum loss loss);

// Beside a kernel, filling the shadow of more bytes than this is much work (shadow_keeps_up).
enum { MANY_BYTES = 32 << 20 };

// Starts to follow an allocation that the driver has just made in the current context. NULL, with that
// reported, if it cannot. `stream` is the one in whose order it was allocated, or 0.
struct allocation *allocations_add(struct allocation wanted, uint64_t stream);

// The allocation that holds the address, in its bytes or its padding.
struct allocation *allocations_at(uint64_t address);
// The one that holds the address in its bytes, if the program has not freed it.
struct allocation *allocations_live_at(uint64_t address);
// The first that starts after the address, and is not a spacer.
struct allocation *allocations_after(uint64_t address);
// The one that an access at this address most likely meant.
struct allocation *allocations_near(uint64_t address);

// These need the allocation's context to be current.
//
// Gives a range of the allocation's bytes this state, without a kernel. Up to three bytes on either side of
// the range get it too. `stream` is one of the program's, or IN_OWN_STREAM.
void allocation_fill(const struct allocation *allocation, uint64_t stream, struct range range,
                     enum fill_value value);
// Reports broken guards, and memory that was never used. The work that could use it must be done.
void allocation_judge(struct allocation *allocation);
// Takes it out of the shadow and the tables, but does not free it.
void allocations_remove(struct allocation *allocation);
void allocation_free_in_driver(const struct allocation *allocation);

// Stops following an allocation, which the caller then has the driver free.
void allocations_forget(struct allocation *allocation);
// The same where the shadow no longer matters: its context is ending, or checking has stopped.
void allocations_drop(struct allocation *allocation);
