// --pretend-device: with no GPU, answers as one NVIDIA device would, while the code runs on the host.
#pragma once

#include "inject/record/core/call.h"
#include "inject/record/core/process.h"

static inline bool pretend_is_asked(void) { return process_control()->options & RUN_PRETEND_DEVICE; }

// Whether it was asked for, and this call's runtime has no real device.
bool pretend_is_on(const struct call *call);

// OpenMP numbers the host after the devices, so it is 1 once the program has been told of one device. Any
// other number is a device that the program expects to have, as when each rank takes its own.
bool pretend_names_host(int32_t number);

// The real runtime has only the host, as number 0. This changes the call's device arguments to that.
void pretend_correct_devices(struct call *call);

// pretend_table.c keeps the pretended device's present table, for any thread. --profile needs it too, to know
// which clauses copy.
static inline bool pretend_table_is_kept(void) {
  return process_control()->options & (RUN_PRETEND_DEVICE | RUN_PROFILE);
}
// Applies a mapping event to the table. Returns whether a device would make the copy that the item asks for.
bool pretend_apply(enum record_type type, struct event *event);
void pretend_shut_down(void); // removes every mapping but those of declared globals
bool pretend_is_present(uint32_t device, uint64_t address, uint64_t bytes);
