// What becomes of earlier runs in the folder of -o. Runs that share a folder are reported together, but one
// of code that has been changed since would keep a mended fault in every later report.
#pragma once

#include "analyse/model/history.h"
#include "cli/options.h"

// Moves each earlier run of the same command into the subfolder "earlier", if the program, its script or one
// of its libraries was changed between that run and this one. `began` is this run's start, by timing_now.
void earlier_runs_set_aside(const struct options *options, const struct history *history, uint64_t began);

// If the folder holds several runs, says on standard error which they are.
void earlier_runs_list(const char *folder);
