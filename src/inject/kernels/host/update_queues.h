// The changes to the shadow of tensors that wait for the next launch in one stream. Everything here needs the
// lock.
//
// Updates are gathered into a batch, which takes one kernel. A later one replaces what it overlaps, so memory
// that is freed and handed out again between two launches is painted once. Each batch has a number, by which
// the host can ask when the device came to it.
#pragma once

#include "inject/kernels/host/writes.h"
#include "inject/kernels/shadow/updates.h"

typedef LIST(struct update) update_list;

struct update_queue {
  struct context *context;
  bool is_captured;                // its kernels become nodes of a graph
  LIST(struct queued_step) steps;  // what comes before the open batch
  uint64_t open_batch;             // its number, or 0 if it is empty
  struct rangemap open_updates;    // by start; none overlap
  update_list open_window_updates; // those of kind UPDATE_WINDOW
};

void update_queue_free(void *queue);

static inline bool update_queue_is_empty(const struct update_queue *queue) {
  return !queue->open_batch && !queue->steps.count;
}

// A stream may get copies and never a launch. Its queue then takes only updates that replace others.
bool update_queue_is_full(const struct update_queue *queue);

// Adds an update of any kind, and gives the number of its batch.
uint64_t update_queue_add(struct update_queue *queue, struct update update);
// For memory that leaves the shadow, and may be someone else's at the next launch.
void update_queue_forget(struct update_queue *queue, struct range range);

// These two take a kernel each, as writes_paint and backlog_add_search do. False if it is full.
bool update_queue_add_paint(struct update_queue *queue, struct box box, const struct box *source);
bool update_queue_add_search(struct update_queue *queue, struct box box, uint32_t least_run, uint32_t site);

// Launches all that waits in the queue. The context must be current.
void update_queue_flush(struct update_queue *queue, uint64_t stream);

// When the device last came to the batch, by the clock of the fault log. 0 if it has not, or for batch 0.
uint64_t update_batch_time(const struct context *context, uint64_t batch);
