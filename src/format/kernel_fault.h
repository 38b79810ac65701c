// The numbers of a DESCRIBE_KERNEL_FAULT record. docs/recording-format.md is the reference.
//
// They are stored in users' files: add to them, never renumber.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The kinds as recordings store them. No kind is 0.
enum kernel_fault_kind {
#define FAULT(id, number, ...) FAULT_##id = (number),
#define EVIDENCE(id, code)
#include "faults.def"
#undef EVIDENCE
#undef FAULT
  FAULT_KIND_LIMIT
};

static inline bool fault_is_in_argument(uint64_t kind) {
  return kind == FAULT_ARGUMENT_OUTSIDE || kind == FAULT_ARGUMENT_FREED || kind == FAULT_ARGUMENT_NO_BLOCK ||
         kind == FAULT_ARGUMENT_UNWRITTEN;
}

// The same kinds as kernels write them to the fault log, where there is room for only four bits.
enum kernel_fault_code {
#define FAULT(id, number, code, ...) FAULT_CODE_##id = (code),
#define EVIDENCE(id, code) FAULT_CODE_##id = (code),
#include "faults.def"
#undef EVIDENCE
#undef FAULT
};

enum kernel_fault_flags {
  FAULT_READS = 1,
  FAULT_WRITES = 2,
  FAULT_IN_SHARED = 4,
  FAULT_WAS_FATAL = 8, // the GPU trapped, and every later call fails
  FAULT_IN_LOCAL = 16,
  FAULT_IS_UNSURE = 32,  // the unwritten value could not be followed, and may be thrown away
  FAULT_WAS_COPIED = 64, // a kernel copied unwritten bytes to this allocation, from `other` if that is known
  FAULT_IN_CONSTANT = 0x100,
  FAULT_IN_ARGUMENT = 0x200,
  FAULT_OF_MATRIX = 0x400,
  // With these two, the fault is at one end of the copy. If it is misaligned, `bytes` is the alignment.
  FAULT_OF_BULK_COPY = 0x800,
  FAULT_OF_TENSOR_COPY = 0x1000,
  FAULT_IN_MACHINE_CODE = 0x2000, // the kernel's checks were added to its machine code

  // The bytes are usable, but not those that the pointer stands for. It may have been shifted from them on
  // purpose. The flags after this one weigh that, and may come in a later record with a count of 0.
  FAULT_MAY_BE_SHIFTED = 0x10000,
  FAULT_FITS_NO_ARRAY = 0x20000,    // what one launch reached through it lies in no single allocation
  FAULT_COVERS_OTHER = 0x40000,     // one launch went over most of the other allocation, and stayed inside it
  FAULT_IS_BRIEF = 0x80000,         // neither, and the pointer is exactly its own allocation's start
  FAULT_AT_ARENAS_START = 0x100000, // its own is the first of a pool's arena, in which the other lies too
};

enum { FAULT_MOST_LAUNCHES = 4 };
struct kernel_fault {
  uint64_t kind, flags, count, bytes;
  uint64_t block, offset, extent;
  uint64_t site; // with the module that the strings name, an address that has symbols; 0 if there is none
  uint64_t thread[3], thread_block[3];
  uint64_t launches[FAULT_MOST_LAUNCHES]; // the call sites that may have launched it, then zeros
  // A record may end here, and the rest then counts as zeros. Only a pool's allocation has call sites.
  uint64_t acquired_at, released_at;
  uint64_t other, other_extent, other_acquired_at;
  uint64_t code_offset; // with FAULT_IN_MACHINE_CODE: the instruction's, in bytes from its function's start
};
