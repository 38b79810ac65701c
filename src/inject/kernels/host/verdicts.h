// Works out what a logged fault means: its kind, its blocks, its line and its launch. It needs the lock, and
// makes no call to the driver.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/shadow/log.h"

// Its kind is 0 if there is nothing to report.
struct verdict {
  struct kernel_fault fault;
  const char *strings[FAULT_STRING_COUNT];
};

// It records the symbols of the fault's line.
struct verdict verdicts_of(const struct context *context, const struct log_entry *entry);
