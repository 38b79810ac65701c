// The details that each kind of fact has. Summaries store them as they are, so nothing may move.
#pragma once

#include <stdint.h>

// Of a resource, other than a mapping, that was still held.
struct held_details {
  uint64_t references; // the most that any one occurrence had left
};

// Of a mapping that was still held, or whose host memory went away.
struct mapping_details {
  uint64_t unused;
  uint64_t references;     // that it had left
  uint64_t returned_frame; // for FREED_BY_RETURN: that function's index in the stack of ROLE_RETURNED
  uint64_t mode;           // the mapping_mode of the event that made it
};

struct growth_details {
  uint64_t count, bytes; // the rise
  uint64_t work;         // how many launches or steps that took
  uint64_t clock;        // which of those two; an enum clock
};

struct interior_details {
  uint64_t offset, allocation_bytes;
};

struct failure_details {
  uint64_t bytes_asked;
  uint64_t bytes_held;   // of the kind of memory that ran out
  uint64_t architecture; // the GPU's, if it cannot run the code
};

// Of a copy, fill, read or write, and the allocation or registration that it does not fit.
struct range_details {
  uint64_t offset, bytes;
  uint64_t allocation_bytes;
  uint64_t is_write;
};

// Of a mapping that overlaps an earlier one without fitting inside it.
struct partial_details {
  uint64_t offset; // from the earlier one's start, modulo 2^64
  uint64_t bytes, earlier_bytes;
  uint64_t address;
};

struct absent_details {
  uint64_t bytes_present;
};

struct in_variable_details {
  uint64_t times_acquired; // how many of this type the stack ever acquired
};

// analyse/model/fact_kinds.def says which member each kind has. They are of the first occurrence.
union fact_details {
  struct mapping_details mapping; // first, as it is among the largest, and `{0}` must clear them all
  struct held_details held;
  struct growth_details growth;
  struct interior_details interior;
  struct failure_details failure;
  struct range_details range;
  struct partial_details partial;
  struct absent_details absent;
  struct in_variable_details in_variable;
};
