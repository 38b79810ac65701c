// Modules, the code addresses in them, and the stacks made of those, shared by all processes of a report.
//
// Each is kept once, so equal pointers mean equal things, and lives until code_free.
#pragma once

#include "base/memory.h"
#include "base/table.h"

#include <stdbool.h>
#include <stdint.h>

struct module {
  const char *path, *build_id;
  bool changed; // the file is gone, or is no longer the one that ran
  bool is_script, is_interpreter;
};

// What a function's signature and length say about it. Stored in recordings.
enum shape {
  SHAPE_KNOWN = 1,
  SHAPE_GIVES_HANDLE = 2, // it returns a buffer or an opaque handle, or stores one through a parameter
  SHAPE_GIVES_OBJECT = 4, // it returns a structure or a pointer to one, or is a member function
  SHAPE_TAKES_INTEGER = 8,
  SHAPE_TAKES_ARRAY = 16,  // of numbers
  SHAPE_TAKES_OPAQUE = 32, // a void pointer or a handle
  SHAPE_SHORT = 64,        // hardly more than one statement
  SHAPE_LONG = 128,
  SHAPE_MAIN = 256, // main, or a Fortran main program
};

// A function and a source line that an address lies in. An address has several where calls were inlined.
struct frame {
  const struct address *address;
  const char *function, *file; // NULL where unknown
  uint32_t line, shape;
};

// A call that was compiled as a jump, and so leaves no frame on the stack.
struct tail_call {
  const char *callee;
  const struct address *address;
};

// A call instruction; or a variable, whose name is then its one frame's `function`.
struct address {
  struct module *module;
  uint64_t offset;      // as the module's file counts addresses
  uint32_t stated_line; // from the runtime, which knows better than the debug information
  bool is_variable;
  uint64_t depth; // of a local: how far below its frame's top it lies. `offset` is then in its function
  LIST(struct tail_call) tail_calls; // those of the function that is called here
  LIST(struct frame) frames;         // innermost first; none until it has been symbolised
};

// Set in the `offset` of a thread-local variable, which counts from the start of its module's.
#define THREAD_LOCAL_BIT (UINT64_C(1) << 62)
static inline bool address_is_thread_local(const struct address *variable) {
  return variable->offset & THREAD_LOCAL_BIT;
}

// NULL if the variable has no symbol, or has not been symbolised.
static inline const char *address_variable_name(const struct address *variable) {
  if (!variable->frames.count) return NULL;
  return variable->frames.items[0].function;
}

// The call instructions that led to a recorded call, innermost first. `number` is its index in `stacks`.
struct stack {
  size_t number, depth;
  const struct stack *outer; // for a call that a runtime made inside a recorded call: that call's stack
  struct address *addresses[];
};

struct code {
  struct table texts, modules_by_file, addresses_by_offset, stacks_by_addresses;
  LIST(struct module *) modules;
  LIST(struct address *) addresses;
  LIST(struct stack *) stacks;
  size_t symbolised; // how many of the addresses have been tried
};

struct module *code_module(struct code *code, const char *path, const char *build_id);
struct address *code_address(struct code *code, struct module *module, uint64_t offset);
struct address *code_variable(struct code *code, struct module *module, uint64_t offset, uint64_t depth);
struct address *code_script_address(struct code *code, const char *file, const char *function, uint32_t line);
// No stack is deeper than MERGED_STACK_MAX_DEPTH: further frames are dropped.
struct stack *code_stack(struct code *code, struct address *const *addresses, size_t depth);

// NULL and empty texts both mean unknown.
void code_add_frame(struct code *code, struct address *address, const char *function, const char *file,
                    uint32_t line, uint32_t shape);

void code_add_tail_call(struct code *code, struct address *caller, const char *callee, uint64_t offset);

void code_free(struct code *code);
