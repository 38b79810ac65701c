// What the checker keeps of a context's tensors. It is shared by the files that tensors.h lists. Everything
// here needs the lock.
#pragma once

#include "inject/kernels/host/suballocations.h"
#include "inject/kernels/host/update_queues.h"

struct tensor {
  struct suballocation memory; // with the size that the program asked for
  uint64_t block_end;          // the end of the pool's block; the rest of that is its gap
  uint64_t gap_cost;           // what it takes of its context's budget for padding
  uint64_t stream;             // the identity of the one that it was made in, which has all its updates
  uint64_t capture;            // the number of the capture that it was made in, or 0

  uint64_t birth_batch, death_batch; // those that make it usable and unusable; the second may be 0
  uint64_t switches_at_birth;        // its timeline's counts
  uint64_t signals_at_change;
  uint64_t changed_in_epoch; // an update of it may still be under way while this epoch lasts

  bool is_written; // an update says that all its bytes are
  // Some work may use it before its updates are made, or write it unseen. It counts as written, and a fault
  // within its bytes is not believed.
  bool is_in_doubt;
  uint64_t marked_in_stream; // the identity of the last other stream that was given a mark of all its bytes

  // Sets of kernels (tensor_kernel_bit) whose arguments pointed into it, before and after it was freed.
  uint64_t given_to, given_after_release_to;
};

// The order in which the program gives work to its streams. Work that runs has one, and captured work
// another.
struct timeline {
  struct rangemap queues; // by the stream's identity
  uint64_t stream;        // the identity of the one that had the latest work
  uint64_t switches;      // how often that has changed
  uint64_t signals;       // how often the program may have let other streams follow that one
  // By start: the tensors that some bytes become usable or written in at that stream's next launch.
  struct rangemap waiting;
  struct rangemap unwritten; // by start: the live tensors that are not known to be written
};

// Tensors whose memory has gone to others. A fault may be read long after that.
struct tensor_ring {
  LIST(struct tensor *) tensors;
  size_t oldest;
};

struct capture {
  uint64_t last_batch;     // the one that makes its tensors' memory usable again, or 0 until it has ended
  uint64_t graph_launches; // the table's count when it ended
};

struct tensor_table {
  struct rangemap by_start; // it owns them; a freed one stays until another takes its place
  struct range extent;      // all that have ever been lie in this
  struct timeline running, captured;
  struct rangemap late_deaths; // by start: freed tensors that another stream may still be using
  struct tensor_ring retired, retired_from_graphs;

  struct rangemap captured_streams;   // by identity: those that have ever been captured
  LIST(struct capture) captures;      // number 1 is the first; the last is under way, or is the next
  LIST(struct range) captured_blocks; // of the tensors that were made in the captures under way
  uint64_t graph_launches;
};

// It is made if need be.
struct tensor_table *tensor_table_of(struct context *context);

static inline struct range tensor_range(const struct tensor *tensor) {
  return suballocation_range(&tensor->memory);
}

static inline struct range tensor_block(const struct tensor *tensor) {
  return (struct range){tensor->memory.start, tensor->block_end};
}

// The last tensor whose block overlaps the range, or NULL.
static inline struct tensor *tensor_table_last_in(const struct tensor_table *table, struct range range) {
  if (range_is_empty(range)) return NULL;
  struct tensor *tensor = rangemap_at_or_below(&table->by_start, range.end - 1).value;
  return tensor && tensor->block_end > range.start ? tensor : NULL;
}

// The same, and the range is cut off at that tensor's start.
static inline struct tensor *tensor_table_take_last(const struct tensor_table *table, struct range *range) {
  struct tensor *tensor = tensor_table_last_in(table, *range);
  if (tensor) range->end = tensor->memory.start;
  return tensor;
}

// From the last to the first. The body may retire the tensor.
#define TENSORS_EACH_IN(each, table, whole)                                                                  \
  for (struct range left = (whole); !range_is_empty(left); left.end = 0)                                     \
    for (struct tensor *each = tensor_table_take_last(table, &left); each;                                   \
         each = tensor_table_take_last(table, &left))

// A kernel's place in a set of kernels, which it may share with others. NULL has none.
struct kernel;
static inline uint64_t tensor_kernel_bit(const struct kernel *kernel) {
  return kernel ? UINT64_C(1) << (WORD(kernel) * 0x9E3779B97F4A7C15u >> 58) : 0;
}

static inline struct timeline *tensor_timeline(struct tensor_table *table, const struct tensor *tensor) {
  return tensor->capture ? &table->captured : &table->running;
}

// Whether the tensor's capture has ended. Nothing can then be added to its updates.
static inline bool tensor_is_in_finished_graph(const struct tensor_table *table,
                                               const struct tensor *tensor) {
  return tensor->capture && tensor->capture != table->captures.count;
}

// tensors.c
//
// The update that gives the tensor's block its state.
struct update tensor_update(const struct tensor *tensor);
// Queues the updates that make the tensors of `late_deaths` unusable.
void tensors_queue_late_deaths(struct context *context);

// tensor_streams.c
//
struct update_queue *timeline_queue(struct context *context, struct timeline *timeline, uint64_t identity);
// Notes that the stream, which is a handle, is about to get work. Gives the timeline that this belongs to.
struct timeline *timeline_enter(struct context *context, uint64_t stream);
// Notes that an update which lets kernels do more with the tensor has just been queued in its stream.
void timeline_note_change(struct context *context, struct tensor *tensor);
// Queues a mark of all the tensor's bytes in its own stream.
void tensor_mark_written(struct context *context, struct tensor *tensor);
// Sets `is_in_doubt`, and queues such a mark both there and in the stream with this identity.
void tensor_doubt(struct context *context, struct tensor *tensor, uint64_t identity);

// tensor_graphs.c
//
// Notes that the stream with this identity is being captured.
void tensor_graphs_note_captured(struct context *context, uint64_t identity);
// Makes the segment one of a graph's pool.
void tensor_graphs_take_segment(struct allocation *segment);
// For work that is not captured, and is given a tensor of a finished graph.
void tensor_graphs_note_use(struct context *context, struct tensor *tensor);
