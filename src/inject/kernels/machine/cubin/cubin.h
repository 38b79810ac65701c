// A cubin, the ELF file of a GPU's machine code, as functions and their instructions.
//
// The bytes are the user's and may be damaged: cubin_open checks all that it hands out. rewrite.h makes a
// changed copy, and lines.h gives source lines. Nothing here keeps global state.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "base/slice.h"

#include <stdbool.h>
#include <stdint.h>

// All offsets are in bytes from the start of a function's text. That of an instruction is a multiple of this.
enum { CUBIN_INSTRUCTION_BYTES = 16 };

// Why an attribute names an instruction.
enum cubin_mark_kind {
  MARK_EXIT,
  MARK_WARP_COLLECTIVE, // a shuffle, vote or the like, which the driver may have to find
  MARK_MBARRIER,
  MARK_INDIRECT_BRANCH, // `jumps` has its targets
  MARK_SYSTEM_CALL,
  MARK_UNUSED_LOAD_BYTES, // a load of which the compiler knows that some bytes are never used
  MARK_NARROW_ATOMIC,     // an atomic on a whole word, which stands for one on two bytes of it
  MARK_SPILL,             // a store or load of a register that the compiler keeps on the stack
  MARK_OTHER,
};

struct cubin_mark {
  uint32_t offset;
  enum cubin_mark_kind kind;
  uint32_t
      detail; // for MARK_UNUSED_LOAD_BYTES, a bit for each byte that IS used; for a narrow atomic, a register
};

// One target of an indirect branch. Jump tables hold its offset, so a target must stay a valid place to
// enter.
struct cubin_jump {
  uint32_t branch, target;
};

// An instruction with a field that the driver fills in when it loads the code.
struct cubin_relocation {
  uint32_t offset;
  uint32_t type; // R_CUDA_
  const char *symbol;
  int64_t addend; // 0 where the instruction holds it
  // The function in whose text the symbol lies, or NULL. With it, the symbol's offset there plus the addend:
  // 0 for a call, and otherwise usually the address that a call returns to.
  const struct cubin_function *function;
  uint32_t function_offset;
};

// A function that the compiler has put into its caller's text, where it is reached by a relative call.
struct cubin_inner_function {
  const char *name; // as in the source, without the prefix that its symbol has
  uint32_t offset, bytes;
};

struct cubin_parameter {
  uint32_t offset, bytes; // from `parameters_offset`
};

struct cubin_variable {
  const char *name;
  uint32_t offset, bytes;
};

// One section of text: a kernel, or a function that was compiled separately, as with -G and -rdc.
struct cubin_function {
  const char *name;
  bool is_kernel;
  struct slice text; // whole instructions, at any alignment

  // Why it must be left as it is, in words that follow "because", or NULL.
  const char *unpatchable;

  uint32_t registers;      // as the driver counts them, which is 2 more than the code names
  uint32_t register_limit; // that it was compiled with, or 0
  // The most registers of any function that may be on the stack while this one runs, itself included. Callers
  // keep values in registers that a callee never names, so only those above this count are free.
  uint32_t registers_with_callers;
  uint32_t frame_bytes;
  uint32_t stack_bytes; // of a kernel and all that it calls, or CUBIN_UNBOUNDED

  // These are for kernels.
  uint32_t max_threads;      // from __launch_bounds__, or 0
  uint32_t required_threads; // or 0
  uint32_t shared_bytes;     // static, with the reserved bytes at its start if the section counts them
  uint32_t barriers;
  bool uses_clusters;
  uint32_t parameters_offset; // in constant bank 0
  LIST(struct cubin_parameter) parameters;
  LIST(struct cubin_variable) shared_variables; // only where the cubin still has their symbols

  LIST(struct cubin_mark) marks;             // by offset
  LIST(struct cubin_jump) jumps;             // by branch
  LIST(struct cubin_relocation) relocations; // by offset
  LIST(struct cubin_inner_function) inner_functions;

  bool is_address_taken;
  bool may_recurse; // it may run under a kernel with no bound on its stack; inner functions do not count
  // What it may call directly, through pointers too, and the kernels under which it may run. A kernel lists
  // itself among those. Both hold indexes of the cubin's functions.
  LIST(uint32_t) callees;
  LIST(uint32_t) kernels;
  LIST(const char *) external_callees; // that the driver supplies, such as vprintf and malloc
};
#define CUBIN_UNBOUNDED UINT32_MAX

struct cubin {
  unsigned architecture;         // 90 for sm_90 and sm_90a
  bool is_architecture_specific; // sm_90a
  bool is_relocatable;           // it has yet to be linked, so it is unpatchable
  const char *unpatchable;       // as for a function, but of the whole
  LIST(struct cubin_function) functions;
  struct cubin_file *file; // private to this folder
};

// NULL if the image is damaged, or is no cubin. The result points into `image`, which must outlive it.
struct cubin *cubin_open(struct slice image, struct error *error);
void cubin_close(struct cubin *cubin);

// NULL if there is none.
const struct cubin_function *cubin_find_function(const struct cubin *cubin, const char *name);

// Whether it calls nothing outside its own text, but for a failed assertion.
bool cubin_calls_only_what_never_returns(const struct cubin_function *function);

// Whether the relocation is the target of a call, and not an address that the code computes with.
bool cubin_relocation_is_call(const struct cubin_relocation *relocation);
