// Failed calls: which follow from an earlier one, and which a retry made good.
#pragma once

#include "analyse/model/facts.h"

struct action;
struct process;

// A failed acquisition that the same thread may yet try again.
struct pending_failure {
  struct fact *fact;
  uint32_t thread;
  uint64_t attempts;
  uint64_t bytes, variable; // of the latest attempt
};

struct failures {
  LIST(struct pending_failure) pending;
  struct fact *kernel_fault; // the failure that every later call repeats
  struct fact *latest;       // that was no probe; cudaGetLastError repeats it
  struct fact *latest_acquisition;
};

// For an event of any type whose call failed, and which nothing else explains.
void failures_record(struct process *process, const struct action *action);

// Call for a successful acquisition while any failure is pending.
void failures_notice_success(struct process *process, const struct action *action);

// If this call failed on what an earlier failed acquisition left it, hangs it under that and returns true.
bool failures_follow_failed_acquisition(struct process *process, const struct action *action);

void failures_free(struct failures *failures);
