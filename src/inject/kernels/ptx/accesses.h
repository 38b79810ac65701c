// The accesses to memory that an instruction makes, and how each can be checked.
#pragma once

#include "inject/kernels/ptx/values.h"

enum method {
  BY_SHADOW,   // global or generic, into who knows what
  BY_VARIABLE, // into the variable that its address is derived from
  BY_SIZE,     // somewhere in the block's shared memory
};

// What keeps a faulty access from doing harm.
enum remedy { REMEDY_NONE, REMEDY_DIVERT, REMEDY_SKIP };

struct access {
  const struct statement *statement;
  const struct ptx_operand *address;
  uint32_t base;        // the name in the address, or 0
  struct region region; // for BY_VARIABLE
  bool is_proven;       // it is at a fixed place inside that, and needs no test of its bounds
  bool is_passed;       // its address is the argument of a call that makes it
  enum space space;     // as the instruction gives it
  enum method method;
  enum remedy remedy;
  uint32_t bytes, how;
  uint32_t needed_bytes; // fewer than `bytes` where the compiler has widened a load
  // An asynchronous copy may read less than `bytes`: this operand is how much, or a predicate for nothing.
  const struct ptx_operand *shortened;
  // A bulk copy is checked at its two ends. For the far one, this operand is the copy's length.
  const struct ptx_operand *length;
};

enum { MOST_ACCESSES_OF_AN_INSTRUCTION = 2 };
struct accesses {
  struct access items[MOST_ACCESSES_OF_AN_INSTRUCTION];
  size_t count;
  bool incomplete;    // it also uses memory in a way that is not checked
  bool writes_unseen; // and that may be a write to global memory
};

struct accesses accesses_of(const struct unit *unit, const struct values *values,
                            const struct statement *statement);
