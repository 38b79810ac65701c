// What is known of a thread's registers before one instruction, and how each instruction changes that. It is
// private to this folder.
#pragma once

#include "inject/kernels/machine/isa/instruction.h"
#include "inject/kernels/machine/ranges/estimate.h"

struct known_value {
  struct estimate estimate;
  // The compiler writes a register under a guard if only instructions with that guard read it. Such a value
  // is known only to those.
  struct predicate guard;
  // It is the thread block's rank in its cluster, which goes into the top byte of shared addresses. Those are
  // known by their offsets alone.
  bool is_rank;
};

// The range of threadIdx.x where a predicate is false, and where it is true.
struct known_predicate {
  struct interval threads[2];
};

struct knowledge {
  struct interval threads;                         // the range of threadIdx.x
  struct known_value values[FIRST_PREDICATE_SLOT]; // general and uniform registers, by their slots
  struct known_predicate predicates[PT];
};

// Nothing is known, but that a thread block has at most this many threads.
void knowledge_reset(struct knowledge *knowledge, uint32_t most_threads);

// The range of threadIdx.x where the condition holds.
struct interval knowledge_threads_where(const struct knowledge *knowledge, struct predicate condition);
// A general or uniform register's value, as an instruction with this guard sees it.
struct known_value knowledge_read(const struct knowledge *knowledge, enum register_file file, unsigned number,
                                  struct predicate guard);

// Turns what is known before the instruction into what is known after it.
void knowledge_pass(struct knowledge *knowledge, const struct instruction *instruction,
                    uint32_t most_threads);

// Adds another way to the same place, and says whether less is known now. With `gives_up`, a range that would
// grow is dropped instead, so that a loop is not followed round and round.
bool knowledge_merge(struct knowledge *knowledge, const struct knowledge *other, bool gives_up);
