// --pretend-device: with no GPU, answers as one NVIDIA device would, while the code runs on the host.
#pragma once

#include "inject/record/core/call.h"
#include "inject/record/core/process.h"

static inline bool pretend_is_asked(void) { return process_control()->options & RUN_PRETEND_DEVICE; }

// Whether it was asked for, and this call's runtime has no real device.
bool pretend_is_on(const struct call *call);

// If this OpenMP call's argument number `index` names the host as pretended, makes it name the real one.
void pretend_correct_device(struct call *call, size_t index);

// pretend_table.c keeps the pretended device's present table, for any thread.
void pretend_apply(enum record_type type, struct event *event);
bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes);
