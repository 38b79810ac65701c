// Works out what an entry of the fault log means: its kind, its allocations, its line and its launch. It
// needs the lock, and makes no call to the driver.
#pragma once

#include "inject/kernels/host/contexts.h"

// The fault's kind is 0 if there is nothing to report. This also records the symbols of the fault's line. The
// texts last as long as the process.
struct kernel_fault_description decode_fault(const struct context *context, const struct log_entry *entry);
