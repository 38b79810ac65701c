// Finds bytes that a compute construct writes, where it runs in the host's own memory. A few words of each
// array in its clauses are compared before and after it.
#pragma once

#include "inject/record/offload/queues.h"

enum { MOST_SAMPLED_ARRAYS = 16, SAMPLED_WORDS_OF_ARRAY = 16 };
enum { MOST_SAMPLED_CHANGES = MOST_SAMPLED_ARRAYS * SAMPLED_WORDS_OF_ARRAY };

struct construct_writes {
  size_t count;
  struct sampled_array {
    uint64_t start, bytes;
    uint64_t words[SAMPLED_WORDS_OF_ARRAY];
  } arrays[MOST_SAMPLED_ARRAYS];
};

// Counts a run of the call's construct, and says whether it is one of those that are sampled.
bool construct_writes_is_sampled_run(const struct call *call);
// The same for a construct of OpenACC's, where sampling is also of use and safe.
bool construct_writes_are_wanted(struct call *call, int32_t queue);

// Takes an array's samples. Memory that cannot be read is left out.
void construct_writes_add_array(struct construct_writes *writes, uint64_t start, uint64_t bytes);
// Takes all the samples again, for a construct that runs later than it was met.
void construct_writes_renew(struct construct_writes *writes);

// After the construct has run, gives what it changed, and returns how many changes those are.
size_t construct_writes_find(const struct construct_writes *writes,
                             struct queued_access changes[MOST_SAMPLED_CHANGES]);
