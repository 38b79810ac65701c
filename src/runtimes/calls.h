// The table of intercepted calls, which the recorder, the kernel checker and the analysis share. Its rows are
// in each runtime's folder, and table.def explains their columns.
//
// The table is constant, so it can be used before anything is initialised.
#pragma once

#include "runtimes/cublas/cublas_abi.h"
#include "runtimes/cublas/signatures.h"
#include "runtimes/handles.h"
#include "runtimes/nccl/collectives.h"
#include "runtimes/runtimes.h"

#include <stdbool.h>
#include <stdint.h>

// An operand says where in a call's arguments a value is found. Arguments count from 0.
enum operand_form { FORM_NONE, FORM_ARG, FORM_INT, FORM_SHORT, FORM_OUT, FORM_OUT_INT, FORM_CONSTANT };
struct operand {
  uint8_t form;
  int8_t value; // the argument's number, or the constant
};
// clang-format off
#define ARG(n) {FORM_ARG, n}         // a 64-bit argument
#define INT(n) {FORM_INT, n}         // a 32-bit argument
#define SHORT(n) {FORM_SHORT, n}     // an argument of 16 bits, or of 8 whose user masks it
#define OUT(n) {FORM_OUT, n}         // the 64 bits that the argument points to
#define OUT_INT(n) {FORM_OUT_INT, n} // the 32 bits that the argument points to
#define CONSTANT(n) {FORM_CONSTANT, n}
#define EVERY_REFERENCE CONSTANT(-1)
// clang-format on

// A row names the operands that its call has. Those that it leaves out read as 0.
struct operands {
  struct operand handle;     // what is acquired, released or used; for memory, its address
  struct operand bytes;      // the size of an allocation, a mapping or a copy
  struct operand count;      // of the elements in the arrays that other operands point to
  struct operand references; // how many are added or dropped

  struct operand to, from;            // the two sides of a copy; a fill has only `to`
  struct operand offset, from_offset; // added to `to` or `handle`, and to `from`
  struct operand unit;                // the bytes in one element of a fill
  struct operand width;               // of a row: elements for a fill, bytes for an allocation
  struct operand pitch, height;       // the bytes from one row to the next, and the number of rows

  struct operand stream; // a copy that names none is synchronous
  struct operand context, graph;
  struct operand device, from_device; // for a copy, the devices of `to` and `from`
  struct operand device_type;         // OpenACC's
  struct operand parent;              // the handle that a new one is derived from
  struct operand file;                // cuFile's handle of a file

  struct operand description;                                    // points to a structure that has the details
  struct operand parameters;                                     // points to a kernel's parameters
  struct operand attributes, attribute_indexes, attribute_count; // of a copy, or of a batch's copies
  struct operand configuration; // points to a launch's grid, stream and attributes
  struct operand value;         // that a fill or a stream writes to memory, or that a stream waits for
  struct operand flags;         // any other number that changes what the call does
  struct operand copies;        // the item_copies of a routine that maps, unmaps or updates
  struct operand answer;        // what a question returns through a pointer

  // For a library's work (library_work.h), whose `unit` is the number of its elements' type.
  struct operand work;    // an enum work_kind
  struct operand routine; // a signature of cuBLAS's, or a collective of NCCL's
  struct operand scalar;  // the type of alpha and beta
  struct operand root;    // a collective's
};

// Which function describes a library's work. A loan is memory that the library may write from then on.
enum work_kind { WORK_OF_BLAS, WORK_OF_MATMUL, WORK_OF_COLLECTIVE, WORK_OF_LOAN };

// What tells apart the calls that share a handler or a hook.
enum call_trait {
  CALL_PER_THREAD_STREAM = 1 << 0, // stream 0 means the thread's own; table.def gives twins this trait
  CALL_SENDS_HOST_MEMORY = 1 << 1, // a copy whose source, its second argument, is always host memory
  CALL_MAY_END_CONTEXT = 1 << 2,
  CALL_OF_LIBRARY = 1 << 3, // it is for a CUlibrary, where its like is for a CUmodule
  CALL_LOADS_FILE = 1 << 4, // it is given the path of GPU code, not the code itself
  CALL_TAKES_JIT_OPTIONS = 1 << 5,
  CALL_MAY_NAME_KERNEL = 1 << 6, // its graph node may hold a CUkernel in place of a CUfunction
  CALL_READS_FILE = 1 << 7,      // without it, a transfer of cuFile's writes the file
  CALL_MAPS = 1 << 8,            // with neither this nor the next, a data directive is an update
  CALL_UNMAPS = 1 << 9,
  CALL_FINALIZES = 1 << 10,  // it drops every dynamic reference to a mapping
  CALL_ASSOCIATES = 1 << 11, // the program supplies the mapping's device memory
  CALL_RETURNS_TEXT = 1 << 12,
  CALL_ACQUIRES = 1 << 13,           // when it succeeds, the caller has a handle of the row's type to release
  CALL_EXPORTS_TO_PROCESS = 1 << 14, // another process may then import the allocation
  CALL_HAS_WIDE_SIZES = 1 << 15,     // a routine of cuBLAS's whose sizes have 64 bits
  // It is not recorded, and the calls that it makes count as the program's own, as if it had no row.
  CALL_IS_UNRECORDED = 1 << 16,
  CALL_ONLY_ASKS = 1 << 17,  // it succeeds only if the work is done, and does not wait for that
  CALL_SIGNALS = 1 << 18,    // it sets a flag or a semaphore, where its like waits for one
  CALL_IS_PROBE = 1 << 19,   // failure is an ordinary answer
  CALL_IS_FORTRAN = 1 << 20, // its arguments are passed by their addresses
  CALL_IS_NOWAIT = 1 << 21,  // an OpenMP directive that has that clause
};

// Each row's number, such as API_cuMemAlloc_v2. Numbers may change, since a recording names its calls.
enum api_row {
#define ENTRY(name, ...) API_##name,
#include "runtimes/table.def"
  API_COUNT
};

struct api {
  const char *name;
  uint32_t traits; // enum call_trait
  uint16_t row;    // enum api_row
  uint8_t runtime; // enum runtime
  uint8_t type;    // enum handle_type_id, or TYPE_NO_HANDLE
  uint8_t words;   // how many 64-bit words its arguments take
  struct operands operands;
  const char *runtime_name, *type_name;
};

extern const struct api api_table[API_COUNT];

// Returns NULL if no row has the name. It calls nothing, since sanitizers ask before they can serve libc.
const struct api *api_named(const char *name);

static inline bool api_has(const struct api *api, enum call_trait trait) { return api->traits & trait; }

static inline bool operand_is_argument(struct operand operand) {
  return operand.form != FORM_NONE && operand.form != FORM_CONSTANT;
}

// The value of an operand that is an argument, given the word that was passed for that argument.
static inline uint64_t operand_decode(struct operand operand, uint64_t word) {
  if (operand.form == FORM_ARG) return word;
  if (operand.form == FORM_INT) return (uint32_t)word;
  if (operand.form == FORM_SHORT) return (uint16_t)word;
  if (!word) return 0;
  if (operand.form == FORM_OUT) return *(const uint64_t *)word;
  return *(const uint32_t *)word;
}
