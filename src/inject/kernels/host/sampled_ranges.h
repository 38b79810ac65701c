// Turns the samples of a traced launch (shadow/tracing.h) into the recording's ranges.
#pragma once

#include "inject/kernels/shadow/tracing.h"

// `block` is what the watch lies in. Bytes outside it are left out, since an access there is a fault of its
// own.
void sampled_ranges_record(uint64_t operation, const struct watch *watch, struct range block,
                           const volatile struct sample samples[SAMPLES_OF_A_WATCH]);
