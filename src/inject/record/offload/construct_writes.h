// Finds bytes that an OpenACC compute construct writes, where it runs in the host's own memory and so is done
// when its call returns. A few words of each array in its clauses are compared before and after it.
#pragma once

#include "inject/record/core/call.h"

enum { MOST_SAMPLED_ARRAYS = 16, SAMPLED_WORDS_OF_ARRAY = 16 };

struct construct_writes {
  size_t count;
  struct sampled_array {
    uint64_t start, bytes;
    uint64_t words[SAMPLED_WORDS_OF_ARRAY];
  } arrays[MOST_SAMPLED_ARRAYS];
};

// Whether this run of the construct is one of those that are sampled.
bool construct_writes_are_wanted(struct call *call, int32_t queue);

// Before the construct runs. Memory that cannot be read is left out.
void construct_writes_add_array(struct construct_writes *writes, uint64_t start, uint64_t bytes);

// After it has run, records what it changed as an operation in the queue.
void construct_writes_record(const struct construct_writes *writes, struct call *call, int32_t queue);
