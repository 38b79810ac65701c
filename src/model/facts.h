// What the model saw go wrong in one process, or saw left at its end.
//
// A fact knows stacks but no symbols, so it cannot say whose code is at fault: the checks decide that.
// Occurrences with the same key add up, which keeps memory bounded however long the process runs.
#pragma once

#include "format/kernel_fault.h"
#include "model/handles.h"
#include "symbols/code.h"

// A recorded function.
struct call_kind {
  const char *name, *runtime;
  const char *provider;           // the file that defined it, or ""
  const struct handle_type *type; // of what it acquires or releases, or NULL
  size_t family;
  bool is_cufile;
  uint64_t calls; // that succeeded
};

enum fact_kind {
  // Still held
  FACT_LEAKED,
  FACT_LEAKED_STATIC, // a mapping of static storage
  FACT_HELD_AT_DEATH, // the process did not get to its end
  FACT_LOADED_BY_CUDART,
  // Releases
  FACT_RELEASED_TWICE,
  FACT_NEVER_ACQUIRED,
  FACT_INTERIOR_POINTER, // numbers: the offset, the block's size
  FACT_WRONG_RELEASE,    // `type` is what the handle really is
  FACT_DEAD_CONTEXT,
  FACT_NOTHING_TO_UNMAP,
  // Calls
  FACT_FAILED, // numbers: the bytes asked for, the bytes held, the GPU's architecture
  FACT_LATE_RELEASE,
  FACT_ENDED_IN_CALL,
  // Copies and fills. numbers: the offset into the block, the length, the block's size, whether it writes
  FACT_OVERRUN,
  FACT_USED_AFTER_FREE,
  // Mappings
  FACT_STALE,   // numbers: the enum host_free, the references left, the index of a returned frame, the
                // mapping_mode
  FACT_PARTIAL, // numbers: the later range's offset from the earlier, its length, the earlier's length, its
                // address
  FACT_MAPPED_TWICE,
  FACT_ABSENT, // numbers: how many of its bytes are present
  FACT_ABSENT_FOR_ATTACH,
  FACT_DECLARED_ARRAY_ABSENT,
  FACT_DANGLING_POINTER,
  // cuFile
  FACT_STALE_REGISTRATION,
  FACT_REGISTERED_TWICE,
  FACT_PAST_REGISTRATION, // numbers: as for a copy
  // The variant is an index into the process's setbacks, and `call` may be NULL
  FACT_SETBACK,
  // Found by the kernel checker. The variant is an enum kernel_fault_kind, and `call` may be NULL
  FACT_IN_KERNEL,
  // Limits of the check
  FACT_UNKNOWABLE_PRESENCE,
  FACT_DISAGREEMENT,
  FACT_INHERITED,
};

// How another place bears on a fact.
enum role {
  ROLE_LAUNCHED,
  ROLE_MAYBE_LAUNCHED,
  ROLE_ACQUIRED,
  ROLE_REGISTERED,
  ROLE_RELEASED,
  ROLE_CONTEXT_ENDED,
  ROLE_HOLDER,
  ROLE_FOLLOWED,
  ROLE_LEFT_BEHIND,
  ROLE_MAPPED,
  ROLE_POINTER_MAPPED,
  ROLE_MAPPED_AGAIN,
  ROLE_UNMAPPED,
  ROLE_UNMAP_IGNORED,
  ROLE_FREED,
  ROLE_CLOSED,
  ROLE_RETURNED,
  ROLE_REUSED_SILENTLY,
  ROLE_REUSED_FATALLY,
  ROLE_USED_STALE,
  ROLE_UNMAPPED_LATE,
  ROLE_DEREGISTERED_LATE,
  ROLE_INSIDE,
  ROLE_MEMBER,
  ROLE_STILL_MAPPED,
  ROLE_ATTACHED,
  ROLE_TARGET_UNMAPPED,
  ROLE_COUNT
};

struct remark {
  enum role role;
  const struct stack *stack;
  uint64_t count, bytes;
};
typedef LIST(struct remark) remark_list;

// A variable's name from the runtime, or else the place to find one. Both may be NULL.
struct variable {
  const char *name;
  const struct address *symbol;
};

// It is hashed as bytes, so it has no padding.
struct fact_key {
  const struct stack *stack;
  const struct call_kind *call;
  const struct handle_type *type;
  uint32_t kind;   // an enum fact_kind
  uint16_t result; // the call's
  uint8_t flags;   // EVENT_NESTED and EVENT_PROBING
  uint8_t variant;
};
_Static_assert(sizeof(struct fact_key) == 32, "no padding");

struct in_kernel {
  struct kernel_fault fault;
  const char *kernel, *variable; // as the linker has them, or empty
};

struct fact {
  struct fact_key key;
  uint64_t count, bytes;
  uint64_t recovered;          // of a failure: how many times a retry then succeeded
  uint64_t numbers[4];         // of the first occurrence
  const struct stack *parent;  // of a mapping: where the structure that points to it was mapped
  struct in_kernel *in_kernel; // of the first occurrence, for FACT_IN_KERNEL
  remark_list remarks;
  LIST(struct variable) variables;
};

struct facts {
  struct table by_key;
  LIST(struct fact *) all; // in order of first occurrence
};

// Adds one occurrence. The fact stays at its address until facts_free.
struct fact *facts_add(struct facts *facts, struct fact_key key, uint64_t bytes);
void facts_free(struct facts *facts);

// Only the first few different variables are kept.
void fact_name(struct fact *fact, struct variable variable);

// Adds up with an earlier remark of the same role and stack. Only so many different ones are kept.
void remarks_add(remark_list *remarks, struct remark remark);
static inline void fact_remark(struct fact *fact, enum role role, const struct stack *stack, uint64_t bytes) {
  remarks_add(&fact->remarks, (struct remark){role, stack, 1, bytes});
}
