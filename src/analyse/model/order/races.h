// Turns races into facts: it tells a reused block from a shared one, and a cause from what follows from it.
#pragma once

#include "analyse/model/order/operation.h"

struct process;

// The variant of a FACT_STREAM_RACE. Summaries store it.
enum race_variant {
  RACE_BETWEEN_STREAMS,
  RACE_IN_GRAPH,            // between two branches of one graph
  RACE_WITH_REUSE,          // a pool handed the block out again between the two
  RACE_WITH_HOST,           // the fact is located at the operation in the stream
  RACE_WITH_HOST_OR_KERNEL, // likewise, but a kernel may have made the other access
  RACE_OF_UNKNOWN_VALUES,   // both only write, and may well write the same values
  RACE_VARIANT_LIMIT
};

enum { ALLOCATIONS_REMEMBERED = 1 << 16, CAUSES_REMEMBERED = 16, PAIRS_REMEMBERED = 256 };

struct past_allocation {
  uint64_t start, bytes;
  uint64_t time; // of the first step that can use it
  const struct stack *stack;
  bool is_pooled;
};

// It starts zeroed.
struct races {
  // A ring of the latest allocations, whether or not they have been released: a kernel's accesses may be
  // known only after its memory has been given to another.
  LIST(struct past_allocation) allocations;
  uint64_t allocation_count; // of all time

  // A ring of the latest races that followed from no other.
  struct race_cause {
    uint32_t earlier_stream;
    uint32_t later_track;
    uint64_t later_time;
    const struct stack *stack;
  } causes[CAUSES_REMEMBERED];
  uint64_t cause_count;

  // Two operations may race in many ranges, and are counted once. This goes by a hash of their times.
  struct counted_pair {
    uint64_t here, other;
    enum race_variant variant;
  } pairs[PAIRS_REMEMBERED];

  bool has_given_up; // on a race that was older than the allocations that are remembered
};

void races_note_allocation(struct races *races, struct past_allocation allocation);

// A race_handler, whose context is the process.
void races_report(void *process, const struct race *race, const struct onset *later_onset);
// For a race inside a graph that has been launched.
void races_report_in_graph(struct process *process, const struct race *race, const struct stack *launch);
// For the host's access to bytes of an operation that it has not awaited.
void races_report_host(struct process *process, const struct operation *operation,
                       const struct access *access);

void races_free(struct races *races);
