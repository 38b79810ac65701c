// What an instruction with TRAIT_ACCESSES_MEMORY does to memory.
#pragma once

#include "inject/kernels/machine/isa/instruction.h"

enum memory_space {
  MEMORY_GLOBAL,
  MEMORY_GENERIC,
  MEMORY_SHARED, // on sm_90 the address's top byte is the block's rank in its cluster
  MEMORY_LOCAL,
  MEMORY_CONSTANT,
};

enum memory_operation {
  MEMORY_LOAD,
  MEMORY_STORE,
  MEMORY_ATOMIC, // reductions too
};

enum memory_shape {
  SHAPE_PLAIN,      // each thread accesses `size` bytes
  SHAPE_ASYNC_COPY, // LDGSTS: the first side is the global source, the second the shared target
  SHAPE_MATRIX,     // LDSM, STSM: the first 8 * `matrix_count` lanes each name a row of 16 bytes
  SHAPE_MBARRIER,   // SYNCS, ARRIVES: 8 bytes of shared memory
  SHAPE_REMOTE, // STAS, REDAS: shared memory in the cluster, and an mbarrier's address in the next register
  SHAPE_BULK,   // UBLKCP, UBLKRED: source, then target; see `bulk`
  SHAPE_TENSOR, // UTMALDG, UTMASTG, UTMAREDG: source, then target; the global one has no address
  SHAPE_OPAQUE, // textures, surfaces and multimem: the one side has only its operation
};

// The address is base * scale + uniform + offset. With `is_wide` the sum has 64 bits, else 32.
struct memory_address {
  uint8_t base; // a general register, or RZ
  bool base_is_pair;
  bool base_is_signed; // of a single register in a wide sum
  uint8_t scale;       // 1, 4, 8 or 16
  uint8_t uniform;     // a uniform register, or URZ. It is a pair in a wide sum.
  bool is_wide;
  uint8_t descriptor; // the uniform pair that holds the cache policy and adds nothing; or URZ
  int32_t offset;
};

struct memory_side {
  uint8_t space;     // enum memory_space
  uint8_t operation; // enum memory_operation
  struct memory_address address;
};

// The uniform registers of bulk and tensor copies. Those that do not apply are URZ.
struct bulk_operands {
  uint8_t length;      // holds the bytes divided by 16, in its low 16 bits
  uint8_t mbarrier;    // holds its shared address
  uint8_t tensor_map;  // a pair that holds its generic address
  uint8_t coordinates; // the first of `dimensions` registers
  uint8_t dimensions;
  uint8_t receivers; // holds the mask of the blocks that a multicast UTMALDG writes to
  bool is_im2col, is_multicast;
};

struct memory_access {
  uint8_t shape; // enum memory_shape
  uint8_t size;  // in bytes, which is also the alignment; 0 for bulk, tensor and opaque accesses
  uint8_t side_count;
  struct memory_side sides[2];
  // The first side is accessed only where this holds, as well as the guard. LDGSTS then stores zeros.
  struct predicate condition;
  uint8_t result, data; // the first register that is loaded, and that is stored; or RZ
  // LDGSTS.ZFILL: the source address's bits below `size` count the bytes at the end that are not read.
  bool fills_with_zeros;
  bool is_compare_and_swap;
  bool is_strong; // volatile, relaxed or stronger, so another thread may be writing it
  uint8_t matrix_count;
  struct bulk_operands bulk;
};

// False if the instruction accesses no memory. Prefetches and cache control count as none.
bool memory_access_of(const struct architecture *architecture, const struct instruction *instruction,
                      struct memory_access *access);

// Whether it is an atomic exchange, which stores without computing with the old value.
bool memory_access_is_exchange(const struct instruction *instruction, const struct memory_access *access);
