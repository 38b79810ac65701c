// A permit lets one load or store of the program go on through a stretch of memory with no look at the cells.
// Loops walk through arrays, so one look at many cells serves many accesses.
//
// Each thread has permits of its own, for the side that it is on. All permits are revoked when the lock is
// taken, as whatever can make a cell worth reporting holds the lock. Granting one takes no lock.
#pragma once

#include "inject/watch/shadow.h"

// inlined_checks.s puts this layout, and the numbering below, into programs.
struct permit {
  uintptr_t start;
  _Atomic size_t count; // of the addresses, from `start`, at which an access may begin. 0 if it is revoked.

  // For a store:
  uintptr_t caller; // the one store that may use it
  uint64_t written; // what to put into each pair of cells
  char *cells;      // those of `start`

  // What the accesses that found no permit have been doing:
  uintptr_t last_miss;
  uintptr_t run_start; // for a store, where its present walk through memory began
  long patience;       // for a load, how many more misses must pass before a search is worth its cost
};

// There is a bank of permits for the loads of each size, and one for all stores. A load's permit is good for
// any load of that size, so it is harmless that two may share one.
enum { BANK_SIZE = 512, STORE_BANK = 5, BANK_COUNT, PERMIT_COUNT = BANK_COUNT * BANK_SIZE };
static inline size_t permits_load_bank(size_t bytes) { return (size_t)__builtin_ctzl(bytes); }

// This thread's permits. The number in the name is that of the layout, so that a program which was built for
// another is refused by the loader.
extern EXPORTED _Thread_local struct permit *gputally_permits_1 __attribute__((tls_model("initial-exec")));

static inline bool permit_covers(const struct permit *permit, uintptr_t address) {
  return address - permit->start < atomic_load_explicit(&permit->count, memory_order_relaxed);
}

// To be called once. No permit is granted before that.
void permits_prepare(void);

// A grant goes in three steps: permits_begin_grant, a look at the cells, and permits_end_grant.
struct grant {
  struct permit *permit;
  uint64_t era; // how often the lock had been taken and released
};
// False if there can be no grant now. Otherwise the permit is revoked, and its fields may be set.
bool permits_begin_grant(struct grant *grant, struct permit *permit);
// False if the cells may have changed meanwhile. The permit then stays revoked.
bool permits_end_grant(struct grant grant, uintptr_t start, size_t count);

// During a grant, room for a page's cells that nothing reads. It is for stores that leave theirs as they are.
enum { PAGE_BYTES = 4096 }; // the smallest there is
char *permits_unused_cells(void);

// For the holder of the lock. Between these two calls no thread has a permit.
void permits_suspend(void);
void permits_resume(void);

// These take no lock.
void permits_revoke_all(void);
void permits_revoke_own(void);
