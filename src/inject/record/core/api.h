// The table of intercepted calls (calls/table.def). It is constant, and usable before anything is
// initialised.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Where in a call's arguments a handler finds a value. Arguments count from 0.
enum operand_form { FORM_NONE, FORM_ARG, FORM_INT, FORM_OUT, FORM_OUT_INT, FORM_CONSTANT };
struct operand {
  uint8_t form;
  int16_t value;
};
// clang-format off
#define NONE {FORM_NONE, 0}
#define ARG(n) {FORM_ARG, n}         // a 64-bit argument
#define INT(n) {FORM_INT, n}         // a 32-bit argument
#define OUT(n) {FORM_OUT, n}         // the 64 bits that the argument points to
#define OUT_INT(n) {FORM_OUT_INT, n} // the 32 bits that the argument points to
#define CONSTANT(n) {FORM_CONSTANT, n}
#define EVERY_REFERENCE CONSTANT(-1)
// clang-format on

enum runtime {
  RUNTIME_CUDA = 1,
  RUNTIME_CUBLAS,
  RUNTIME_CUFFT,
  RUNTIME_CUDNN,
  RUNTIME_CUSPARSE,
  RUNTIME_CUSOLVER,
  RUNTIME_CURAND,
  RUNTIME_NCCL,
  RUNTIME_NVRTC,
  RUNTIME_NVJITLINK,
  RUNTIME_CUFILE,
  RUNTIME_POOL,    // and marks
  RUNTIME_OPENACC, // from here on they are offload runtimes, whose calls return no status
  RUNTIME_OPENMP,
  RUNTIME_OFFLOAD_CALLBACK,
  RUNTIME_OFFLOAD_REGION, // no row has it: it marks a call that may run the program's own code
};

struct call;
enum { API_MAX_OPERANDS = 5 };
struct api {
  uint64_t (*handler)(struct call *call); // makes the real call, records it, and returns its result
  uint8_t runtime;
  uint8_t words; // how many 64-bit words its arguments take
  struct operand operands[API_MAX_OPERANDS];
  const char *name, *runtime_name, *type_name;
};

enum {
#define ENTRY(name, ...) API_##name,
#include "runtimes/table.def"
#undef ENTRY
  API_COUNT
};

extern const struct api api_table[API_COUNT];

// NULL if the name is not in the table. Calls nothing, since sanitizers ask before they can serve libc.
const struct api *api_named(const char *name);
