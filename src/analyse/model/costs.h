// Where the time went, added up from timings, and the work that is done over and over.
#pragma once

#include "analyse/symbols/code.h"

#include "format/timing.h"
#include "runtimes/handles.h"

struct process;

// Summaries store the numbers of both.
enum cost_kind { COST_KERNEL, COST_COPY, COST_CALL, COST_CONSTRUCT, COST_KIND_COUNT };
enum waste_kind { WASTE_ALLOCATION, WASTE_MAPPING, WASTE_COPY, WASTE_KIND_COUNT };

// Times are in nanoseconds.
struct cost {
  struct cost_key {
    uint64_t kind;             // an enum cost_kind
    const char *name;          // as the linker has it
    const struct stack *stack; // of a compute construct, or NULL
  } key;
  uint64_t count, total, least, most, bytes;
};

struct waste {
  struct waste_key {
    uint64_t kind; // an enum waste_kind
    const struct stack *stack;
  } key;
  uint64_t count, bytes;
  bool is_needed; // the data that it copies has been seen to change
};

// It starts zeroed.
struct costs {
  struct table by_key;
  LIST(struct cost *) all;
  LIST(struct waste *) waste;
  uint64_t *mapped; // hashes of recent mappings
};

void cost_add(struct cost *sum, const struct cost *more);
void costs_add(struct costs *costs, struct cost cost);
struct waste *costs_add_waste(struct costs *costs, struct waste waste);

bool costs_learn_timing(struct process *process, const struct timing *recorded);
void costs_note_mapping(struct costs *costs, const struct stack *stack, uint64_t start, uint64_t bytes);
// Once for each stack, at the end: how much of this type it gave back, and the most that it held at once.
void costs_note_allocations(struct costs *costs, const struct stack *stack, const struct handle_type *type,
                            uint64_t count, uint64_t bytes, uint64_t most_at_once);

// Adds a process's costs, and the waste that is worth a word, to the run's.
void costs_merge(struct costs *run, const struct costs *process);
void costs_free(struct costs *costs);
