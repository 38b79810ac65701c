// One piece of work in a stream, as long as it is remembered.
#pragma once

#include "analyse/model/facts.h"
#include "analyse/model/order/clocks.h"
#include "analyse/model/order/regions.h"

// What a finding says of an operation.
struct operation_label {
  const struct stack *stack;
  const struct call_kind *call;
  const struct stack *stream_created_at; // or NULL
  uint64_t position;                     // on the timeline of memory
  uint32_t stream;                       // its number in the recording; 0 for the host
  struct racing_side side;               // without its mode
};

struct operation {
  uint64_t number;
  struct operation_label label;
  struct onset onset;
  struct capture *capture; // that it went into, or NULL if it runs
  struct use *uses;        // see uses.h
  struct operation *next;  // the next younger one in its schedule
};

// What an operation does to some bytes.
struct access {
  struct region region;
  uint64_t content; // writes with the same content, other than 0, write the same values where they overlap
  uint8_t mode;     // access_mode flags
};

// Two accesses to the same bytes that nothing orders. `later` is the one whose call came second.
struct race {
  struct racing_access {
    struct operation_label label;
    uint64_t time;
    uint32_t track;
  } earlier, later;
  struct byte_run bytes;
};
