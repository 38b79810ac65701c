#include "inject/kernels/host/recorder.h"

const struct recorder *recorder;

void report_unchecked(enum gap_reason reason, const char *what, const char *why) {
  struct gap_description gap = {.reason = reason, .what = what, .why = why};
  recorder->describe(DESCRIPTION(&gap));
  // A kernel is reported at each of its call sites, but images.c logs it once.
  if (reason != GAP_KERNEL) recorder->log("kernel checker: left out %s: %s", what, why);
}
