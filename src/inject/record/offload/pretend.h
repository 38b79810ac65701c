// --pretend-device: with no GPU, answers as one NVIDIA device would, while the code runs on the host.
#pragma once

#include "inject/record/core/call.h"
#include "inject/record/core/process.h"

static inline bool pretend_is_asked(void) { return process_control()->options & RUN_PRETEND_DEVICE; }

// Whether it was asked for, and this call's runtime has no real device.
bool pretend_is_on(const struct call *call);

// OpenMP numbers the host after the devices, so it is 1 beside the pretended device and 0 to the real
// runtime. This changes the call's device arguments from the one to the other.
void pretend_correct_devices(struct call *call);

// pretend_table.c keeps the pretended device's present table, for any thread. The first applies a mapping
// event to it, and passes over other events.
void pretend_apply(enum record_type type, struct event *event);
void pretend_shut_down(void); // removes every mapping but those of declared globals
bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes);
