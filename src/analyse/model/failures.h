// Failed calls: which follow from an earlier one, and which a retry made good.
#pragma once

#include "analyse/model/facts.h"

struct process;
struct step;

// A failed acquisition that the same thread may yet try again.
struct pending_failure {
  struct fact *fact;
  uint32_t thread;
  uint64_t attempts, bytes, destination;
};

struct failures {
  LIST(struct pending_failure) pending;
  struct fact *kernel_fault; // the failure that every later call repeats
  struct fact *latest, *latest_acquisition;
};

void failures_record(struct process *process, const struct step *step);

// Call for a successful acquisition while any failure is pending.
void failures_notice_success(struct process *process, const struct step *step);

// If this call failed on what an earlier failed acquisition left it, hangs it under that and returns true.
bool failures_follow_failed_acquisition(struct process *process, const struct step *step);

void failures_free(struct failures *failures);
