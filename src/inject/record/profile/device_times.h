// Under --profile, takes the times of kernels, copies and fills from CUPTI's activity records.
#pragma once

#include "inject/record/core/call.h"

// Call it once, between binding_begin_lookups and binding_end_lookups. NULL, or else why it failed.
const char *device_times_start(void *cupti);

// Fetches the records that this call would destroy.
void device_times_before(const struct call *call);
