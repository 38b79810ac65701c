// The accesses to memory that each instruction makes, and how they can be checked.
#pragma once

#include "inject/kernels/ptx/regions.h"
#include "inject/kernels/ptx/roots.h"

// What an access is tested against.
enum method {
  BY_SHADOW,   // the shadow, as it is global or generic and its target is unknown
  BY_VARIABLE, // the variable that its address is derived from
  BY_SIZE,     // the size of the thread block's shared memory
};

// What keeps a faulty access from doing harm.
enum containment {
  CONTAIN_NOTHING,
  CONTAIN_BY_DIVERTING, // it is made at a harmless address
  CONTAIN_BY_SKIPPING,
};

// A plain access is of at most 16 bytes, and is checked with others in a batch. Those of the other shapes are
// checked by themselves, a piece of `bytes` at a time.
enum shape {
  SHAPE_PLAIN,
  SHAPE_MATRIX, // matrix_checks.h
  SHAPE_BULK,   // one side of a copy; bulk_checks.h
};

struct access {
  const struct statement *statement;
  const struct ptx_operand *address;
  uint32_t base;    // the name in the address, or 0
  enum space space; // as the instruction gives it, except as the fields below say
  uint32_t bytes;
  uint32_t needed_bytes; // fewer than `bytes` where the compiler has widened a load
  uint32_t how;          // the HOW_ flags of protocol.h
  enum shape shape;
  enum method method;
  enum containment containment;
  struct root_pair roots;     // for BY_SHADOW
  struct region region;       // for BY_VARIABLE
  bool is_proven;             // it is at a fixed offset inside that region, and needs no test
  bool is_in_cluster;         // it may be to the shared memory of another thread block
  bool is_generic_in_cluster; // and its address is generic, though `space` says shared
  bool is_call_argument;      // the statement passes the address to a function, which makes the access
  // An asynchronous copy may read less than `bytes`: this operand is how much, or a predicate for nothing.
  const struct ptx_operand *source_size;
};

// Those of one instruction. A copy has two.
struct accesses {
  const struct access *items;
  size_t count;
  bool is_incomplete; // it also uses memory in a way that is not checked
  bool writes_unseen; // and that may be a write to global memory
};

// Those of a unit. Only accesses.c looks inside.
struct access_table {
  LIST(struct access) all;
  struct access_entry *by_statement;
};

void accesses_find(struct analysis *analysis);
void accesses_free(struct access_table *table);

struct accesses accesses_of(const struct analysis *analysis, const struct statement *statement);
