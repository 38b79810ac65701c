// The checks, each of which turns some of a process's facts into findings.
#pragma once

#include "analyse/findings/findings.h"

// Runs them all. The history must be symbolised, and `wrapper_globs` ends with NULL.
void checks_run(struct findings *findings, const struct history *history, const char *const *wrapper_globs);

// Each of these is a row in the list in checks.c, and is run on every process.
typedef void check(struct findings *findings, const struct process_history *process);
check check_startup, check_cufile, check_kernels, check_transfers, check_releases, check_failures,
    check_mappings, check_updates, check_stream_races, check_leaks, check_growth, check_coverage;

// What went unchecked in the run as a whole.
void check_gaps(struct findings *findings);
// The part of that which concerns --kernels.
void check_kernel_coverage(struct findings *findings);

// Why events were lost, in words, from the errno that the recorder or the reader gave.
const char *check_loss_cause(int code);

// Adds a shortfall for each kind of finding that --fail-on names and the run could not have found.
void check_named_kinds(struct findings *findings, struct failing failing);

// The finding for a call that failed as the GPU or the driver cannot run the program's kernels.
struct finding *check_unfit_code(struct findings *findings, const struct process_history *process,
                                 const struct fact *fact, bool was_fatal);

// The library or framework that made the fact's call for its own use, or NULL if the call is the user's.
const struct owner *check_keeper(const struct findings *findings, const struct fact *fact);

// "4 streams", or "48 bytes of device memory in 4 blocks". Released with free().
char *check_amount(const struct handle_type *type, uint64_t count, uint64_t bytes);
// "was" or "were", whichever agrees with that amount.
const char *check_was(const struct handle_type *type, uint64_t count);
// What one of them is called when they are counted: "stream", "block" or "mapping".
const char *check_counted_noun(const struct handle_type *type);

// "+2 events a step", of a finding that has a rate. Released with free().
char *check_rate(const struct finding *finding);
// Whether what this fact is about is reported as growing.
bool check_grows(const struct findings *findings, const struct process_history *process,
                 const struct fact *fact);

// Whether the fact is about a block of a --pool of which a function could not be followed. Such a block may
// have been released unseen, so it cannot be called a leak.
bool check_is_unfollowed(const struct findings *findings, const struct fact *fact);

// All of a fact's occurrences, as a related line of another finding.
static inline struct remark check_remark_on(enum role role, const struct fact *fact) {
  return (struct remark){.role = role, .stack = fact->key.stack, .count = fact->count, .bytes = fact->bytes};
}

// The call or directive that gives back what this fact is about.
const char *check_release_advice(const struct fact *fact);

// Cuts endings such as _v2 and _ptsz off a call's name, and returns it.
char *check_unversioned(char *name);

// The name by which the user made the call, such as cudaMalloc for cuMemAlloc_v2. Released with free().
char *check_call_name(const struct finding *finding);

// The finding for what made a kernel trap with this status, if that is known.
struct finding *check_kernel_trap(const struct findings *findings, const struct process_history *process,
                                  uint16_t status);

// Whether the fact happened in an operation whose read races with another stream's write.
bool check_follows_from_race(const struct findings *findings, const struct process_history *process,
                             const struct fact *fact);

// A kernel's name as its author wrote it, without its parameters. Released with free().
char *check_kernel_name(const char *symbol);
