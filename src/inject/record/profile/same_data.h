// Tells whether a copy to the device sends what it sent before. For any thread; it keeps errno.
#pragma once

#include "inject/record/core/call.h"

// A hash of the memory's content, or 0 if it cannot be read.
uint64_t same_data_digest(uint64_t start, uint64_t bytes);

// After a copy that succeeded: TIMING_SAME_DATA, TIMING_NEW_DATA, or 0 if that is not known.
uint64_t same_data_flags(const struct call *call, uint64_t bytes);
