// Changes the shadow of many tensors with one kernel (updates.ptx). shadow.h says where a kernel of ours may
// go. Everything here needs the lock and a current context.
#pragma once

#include "inject/kernels/shadow/shadow.h"

// protocol.h explains the fields and the kinds, under UPDATE_.
struct update {
  uint64_t start, usable_end, end;
  uint32_t kind;
  uint32_t first_thread_block; // updates_launch fills this in
};

// The first makes a range a pool's free memory, and the second makes it usable and written. Both need a range
// of whole words of the shadow. The third does the same as the second for any range.
static inline struct update update_that_frees(struct range range) {
  return (struct update){.start = range.start, .end = range.end, .kind = UPDATE_UNWRITTEN};
}

static inline struct update update_that_opens(struct range range) {
  return (struct update){
      .start = range.start, .usable_end = range.end, .end = range.end, .kind = UPDATE_WRITTEN};
}

static inline struct update update_that_marks(struct range range) {
  return (struct update){
      .start = range.start, .usable_end = range.end, .end = range.end, .kind = UPDATE_MARK};
}

// Makes the updates in the stream's order, and in no order among themselves. The device's time then goes into
// slot `time_slot` of the log's table of times.
void updates_launch(const struct shadow *shadow, uint64_t stream, const struct update *updates, size_t count,
                    uint32_t time_slot);

// That slot, which is in host memory. Its times can be compared with those of the log's entries.
static inline volatile uint64_t *updates_time_slot(const struct shadow *shadow, uint32_t time_slot) {
  return (volatile uint64_t *)((char *)shadow->log + LOG_UPDATE_TIMES) + time_slot;
}
