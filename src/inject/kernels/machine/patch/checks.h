// What the patcher asks of the code that checks one kind of access.
//
// A run of the program's instructions is moved to a trampoline, where it has two copies. In the quick copy,
// the accesses that go through one unchanged register form a group, which is tested once, before its first
// member. If the test fails in any thread, the warp goes on in the exact copy, where each access gets its
// verdict just before it is made. The patcher does the branching, the saving of registers and the dropping.
#pragma once

#include "inject/kernels/machine/cubin/rewrite.h"
#include "inject/kernels/machine/isa/memory_access.h"
#include "inject/kernels/machine/patch/encoders.h"

// The patcher keeps its own spills in this many bytes below the stack pointer. Routines use what lies lower.
enum { PATCHER_STACK_BYTES = 32 };

struct cubin_lines;
struct routine_calls;

// The function that is being patched.
struct check_target {
  struct emitter *emitter;
  const struct architecture *architecture;
  const struct cubin *cubin;
  const struct cubin_function *function;
  struct cubin_constant state; // the unit's state constant
  unsigned summary_pair;       // uniform registers that hold the summary's address in trampolines, or URZ
  const struct cubin_lines *lines;
  struct routine_calls *calls; // routines/ keeps here what it needs for one function
};

// One of the STATE_ words of protocol.h.
static inline struct value state_word(const struct check_target *target, uint32_t offset) {
  return in_constant(target->state.bank, target->state.offset + offset);
}

// One side of one access. It is a site of the manifest.
struct checked_access {
  const struct instruction *instruction;
  struct memory_access access;
  struct memory_side side;
  bool is_first_side; // only that one is subject to access.condition
  uint32_t site;
  uint32_t how, bytes; // as in the manifest
};

// Accesses of one size through the same registers, whose offsets differ by multiples of that size. Their
// `how` differs at most in HOW_USES, HOW_WRITES and HOW_PARTLY.
struct access_group {
  const struct checked_access *const *members;
  size_t count;
  int32_t lowest_offset, highest_offset;
  struct predicate guard; // no member is made where this is false. It is not uniform.
};

// Registers that a check may overwrite. No access that is being checked names them.
struct scratch {
  unsigned pairs[2]; // the second is RZ in a quick test that asked for one
  unsigned flag;     // a predicate
};

struct access_checker {
  // Fills in `how` and `bytes`. False if this access cannot be checked, which the manifest then says.
  bool (*describe)(const struct check_target *target, struct checked_access *access);

  // Sets scratch->flag in the threads whose accesses are not plainly right. It may set it in others too. It
  // has one pair. If this is NULL, the access always takes the exact way.
  void (*emit_quick_test)(const struct check_target *target, const struct access_group *group,
                          const struct scratch *scratch);

  // The predicate `allowed` holds in the threads that are about to make the access. This reports their
  // faults, and clears it where the access is to be dropped. The whole warp comes here, and must leave
  // together.
  void (*emit_verdict)(const struct check_target *target, const struct checked_access *access,
                       const struct scratch *scratch, unsigned allowed);

  // The rest may be NULL. If this holds, the quick test has only pairs[0] itself, which may be odd.
  bool (*tests_with_one_register)(const struct check_target *target, const struct access_group *group);
  // A further condition for an access to join a group.
  bool (*may_join)(const struct checked_access *first, const struct checked_access *other);
  // For a group of plain writes: it runs when the quick test has failed, with the scratch as that left it and
  // a second pair. It branches to `failed` unless it can do all that the members' verdicts would.
  void (*emit_first_writes)(const struct check_target *target, const struct access_group *group,
                            const struct scratch *scratch, struct label failed);
  // Other groups may get a slower test before the exact copy. It starts afresh, with both pairs.
  bool (*has_second_test)(const struct access_group *group);
  void (*emit_second_test)(const struct check_target *target, const struct access_group *group,
                           const struct scratch *scratch, struct label failed);
};

// Puts base * scale + uniform + offset in a pair if the address is wide, and else in its first register. The
// predicate is overwritten.
void emit_address(struct emitter *emitter, unsigned result_pair, const struct memory_address *address,
                  unsigned predicate);
