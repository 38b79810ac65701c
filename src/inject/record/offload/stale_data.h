// Tells the kernel checker which host memory is mapped, and where on the device, so that it can find a
// kernel's reads of what the host has changed since (inject/kernels/host/stale_data.h). For any thread.
//
// Without --kernels these do nothing.
#pragma once

#include "inject/record/offload/offload.h"

// For each item of a directive, before the real call.
void stale_data_note_item(const struct construct *construct, enum record_type type, struct item item);
// After the real call of a directive that computes nothing.
void stale_data_end_directive(void);
// Before the real call of a compute construct.
void stale_data_begin_construct(const struct construct *construct);
// For a construct that the runtime will start at some later time.
void stale_data_stop(void);
