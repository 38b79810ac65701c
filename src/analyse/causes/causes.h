// Why something does not load or start, in words and with remedies. A run, a log, a file and the machine all
// lead here, so that one cause is explained in one way.
//
// Each function gives the finding for its cause, which it writes if it is new. The caller adds to its count.
#pragma once

#include "analyse/findings/findings.h"
#include "analyse/system/driver.h"
#include "analyse/system/library.h"
#include "analyse/system/packages.h"

// What became of the program after it met the cause.
enum outcome {
  OUTCOME_FORESEEN,   // it has not run: `doctor` predicts the failure
  OUTCOME_NOT_LOGGED, // a log does not say
  OUTCOME_CARRIED_ON,
  OUTCOME_FAILED,
};

// What is known of the run or file in which a cause shows. Any pointer is NULL where that is not known.
struct circumstances {
  enum severity severity;
  enum outcome outcome;
  const struct driver *driver;
  const struct library *asker;           // the library or program that asked the driver for something
  const struct library *caller;          // the library that called the asker
  const struct environment *environment; // where to look for the caller, if that is not known
  const char *gpu;                       // "NVIDIA H100 (sm_90)"
  unsigned architecture;                 // the same GPU's, or 0
};

// `is_hidden` says that --hide-symbol is why.
struct finding *cause_missing_symbol(struct findings *findings, const struct circumstances *at,
                                     const char *symbol, bool is_hidden);

// cuInit failed with this status.
struct finding *cause_failed_start(struct findings *findings, const struct circumstances *at,
                                   uint16_t status);
// libcuda.so.1 could not be loaded.
struct finding *cause_no_driver(struct findings *findings, const struct circumstances *at);
struct finding *cause_two_drivers(struct findings *findings, const struct circumstances *at,
                                  const struct driver *other);

// The asker was built for this release, which is of a later generation than the driver.
struct finding *cause_new_runtime(struct findings *findings, const struct circumstances *at,
                                  unsigned release);

// The asker's kernels are PTX that is too new for the driver, or have no code for this GPU.
struct finding *cause_new_ptx(struct findings *findings, const struct circumstances *at);
struct finding *cause_no_kernel_image(struct findings *findings, const struct circumstances *at);

// Writes a new finding: the asker needs a function of another library, `has`, which is too old. `would_do`
// may be NULL, and `change` is the shell command that picks it, which this takes over.
void cause_old_library(struct finding *finding, const struct circumstances *at, const char *symbol,
                       const struct library *has, const struct library *would_do, char *change);
