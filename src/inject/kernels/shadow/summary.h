// A context's summary of the shadow (protocol.h). It is made only once machine code is patched, and until
// then nothing here costs anything.
//
// A byte that says too much would let a first write go unmarked, and so invent a fault. So whatever takes
// bits from the shadow must then lower the summary, in the same stream. Surveys raise it again.
//
// Everything here needs the lock and a current context.
#pragma once

#include "inject/kernels/shadow/protocol.h"
#include "inject/kernels/shadow/transfers.h"

// As in a unit's state constant.
struct summary_place {
  uint64_t start;        // on the device
  uint32_t first, count; // of regions; the count is 0 if there is no summary
};

// The bytes of the summary from `index` on, with a thread block for each.
struct summary_survey {
  uint32_t index, first_thread_block;
};

struct summary {
  struct transfers *transfers;
  uint64_t kernel;    // gputally_summarise
  uint64_t own_state; // the state constant of the checker's own module
  bool was_tried;
  struct summary_place place;

  struct summary_survey surveys[MOST_SUMMARY_SURVEYS]; // those that wait for summary_flush
  uint32_t survey_count, thread_block_count;
};

// Makes the summary, for the memory on both sides of the address, unless that has been tried. This waits.
// Checks work without one, so failure is no error.
void summary_start(struct summary *summary, uint64_t middle);

bool summary_owns(const struct summary *summary, uint64_t address);

// These say that nothing is known of the range: in the checker's stream, or in one of the program's.
void summary_lower(const struct summary *summary, struct range range);
void summary_lower_in(const struct summary *summary, uint64_t stream, struct range range);

// Has a kernel read the shadow of a block that the stream's next kernel may use, and raise the bytes that
// speak of nothing else. Several are gathered for one launch, so summary_flush must follow.
void summary_survey(struct summary *summary, uint64_t stream, struct range block);
void summary_flush(struct summary *summary, uint64_t stream);
