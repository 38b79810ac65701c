// What the model saw go wrong in one process, or saw left at its end.
//
// A fact knows stacks but no symbols, so it cannot say whose code is at fault: the checks decide that.
// Occurrences with the same key add up, which keeps memory bounded however long the process runs.
#pragma once

#include "analyse/symbols/code.h"
#include "format/event.h"
#include "format/kernel_fault.h"
#include "format/summary.h"
#include "runtimes/handles.h"
#include "runtimes/runtimes.h"

// A recorded function.
struct call_kind {
  const char *name, *runtime;
  const char *provider;           // the file that defined it, or ""
  const struct handle_type *type; // of what it acquires or releases, or NULL
  size_t family;
  enum runtime known_runtime; // RUNTIME_NONE if runtimes.def has no row for `runtime`
  uint64_t calls;             // that succeeded
};

enum fact_kind {
#define FACT(name, traits) FACT_##name,
#include "analyse/model/fact_kinds.def"
#undef FACT
  FACT_KIND_COUNT
};

enum fact_trait {
  FACT_TRAIT_HELD_AT_END = 1,   // it was still held when the process or its context ended
  FACT_TRAIT_HELD_IN_SCOPE = 2, // it was still held when its scope ended
  FACT_TRAIT_BAD_RELEASE = 4,
  FACT_TRAIT_STOPS_RUNTIME = 8, // an offload runtime may end the program for it
};

// Whether the kind has any of these traits.
bool fact_kind_has(enum fact_kind kind, unsigned traits);

// How another stack bears on a fact.
enum role {
#define ROLE(id, ...) ROLE_##id,
#include "analyse/model/roles.def"
#undef ROLE
  ROLE_COUNT
};

extern const char *const fact_kind_names[FACT_KIND_COUNT], *const role_names[ROLE_COUNT];
// Each gives its count for a name that it does not know.
enum fact_kind fact_kind_named(const char *name);
enum role role_named(const char *name);

// What is already known of something that is still held at the end. Summaries store it.
enum standing { STANDING_PLAIN, STANDING_LEFT_IN_SCOPE, STANDING_KEPT };

// Another stack that bears on a fact, such as where its resource was acquired.
struct remark {
  enum role role;
  const struct stack *stack;
  uint64_t count, bytes;
};
typedef LIST(struct remark) remark_list;

// A variable's name from the runtime, or else the address whose symbol names it, or else its position in its
// directive. It may have none of them.
struct variable {
  const char *name;
  const struct address *symbol;
  struct clause_position position;
};

// It is hashed as bytes, so it has no padding.
struct fact_key {
  const struct stack *stack;
  const struct call_kind *call;
  const struct handle_type *type;
  uint16_t kind;    // an enum fact_kind
  uint16_t result;  // the call's
  uint8_t flags;    // EVENT_NESTED and EVENT_PROBING
  uint8_t variant;  // fact_kinds.def says what this is for each kind
  uint16_t process; // its number, in a fact that a check infers and keeps apart for each process; otherwise 0
};
_Static_assert(sizeof(struct fact_key) == 32, "no padding");

// What the kernel checker said of a fault.
struct in_kernel {
  struct kernel_fault fault;
  const char *kernel, *variable; // as the linker has them, or empty
};

struct fact {
  struct fact_key key;
  uint64_t count, bytes;
  uint64_t recovered;         // of a failure: how many times a retry then succeeded
  union fact_details details; // fact_kinds.def says which member applies
  struct overlap overlap;     // of the first occurrence that had one
  // Of a mapping: where the structure that points to it was mapped. Of a race: the one that it follows from.
  const struct stack *parent;
  struct in_kernel *in_kernel; // of the first occurrence, for FACT_IN_KERNEL
  const char *name;            // of the scope, at the first occurrence; or NULL
  uint64_t time;               // of the first occurrence, or 0
  uint64_t race_positions[2];  // of a race: its two sides on the timeline of memory, or 0
  uint64_t clock;              // that of the facts, at the last
  remark_list remarks;
  LIST(struct variable) variables;
};

// It starts zeroed.
struct facts {
  struct table by_key;
  LIST(struct fact *) all; // in order of first occurrence
  uint64_t clock;          // it moves on as each scope begins
  uint64_t time;           // now, in a timed process
};

// Adds one occurrence. The fact stays at its address until facts_free.
struct fact *facts_add(struct facts *facts, struct fact_key key, uint64_t bytes);
// Takes the facts about a type of handle out of `all`. They stay at their addresses.
void facts_withdraw(struct facts *facts, const struct handle_type *type);
void facts_free(struct facts *facts);

// The mapping_mode of the mapping that a fact is about. It is 0 for a kind of fact that does not keep one.
uint64_t fact_mapping_mode(const struct fact *fact);

// Only the first few different variables are kept.
void fact_name(struct fact *fact, struct variable variable);

// Adds up with an earlier remark of the same role and stack. Only so many different ones are kept.
void remarks_add(remark_list *remarks, struct remark remark);
static inline void fact_remark(struct fact *fact, enum role role, const struct stack *stack, uint64_t bytes) {
  remarks_add(&fact->remarks, (struct remark){role, stack, 1, bytes});
}
