// What the handlers of OpenACC's and OpenMP's calls share: a construct, whose items become mapping events.
//
// These runtimes report errors by ending the program, so the events are recorded before the real call.
#pragma once

#include "inject/record/core/call.h"

// One directive, or one call of a routine.
struct construct {
  struct call *call;
  uint32_t device;
  uint32_t number;      // tells its items from those of the thread's other constructs
  uint32_t mode;        // the mapping_mode that all its items have
  bool is_async;        // its copies may still be under way when the call returns
  bool has_dependences; // it has OpenMP's `depend` clause
  int32_t queue;        // OpenACC's `async` argument
  uint32_t start;       // at the end of a region, under --profile: the stack of its directive
};

// One variable or array section of a construct.
struct item {
  uint64_t address;
  union {
    uint64_t bytes;
    uint64_t target; // for EVENT_ATTACH: where the pointer at `address` points
  };
  uint32_t mode;
  uint8_t copies; // item_copies flags
  struct clause_position position;
  const char *name; // the variable's, where the runtime gives it; it must stay at its address
};

// `mode` is added to that of each of its items.
struct construct offload_begin(struct call *call, uint32_t device, uint32_t mode);

// Records an event for the item, unless it is empty or the construct runs on the host.
void offload_add(const struct construct *construct, enum record_type type, struct item item);

// Records the line of a directive. Clang's debug information gives some of these calls no line, or the
// previous statement's, but the call is passed its position as ";file;function;line;column;;".
void offload_state_line(const struct construct *construct, const char *position);

// Makes the real call, with an event that stays marked if the runtime ends the program there.
uint64_t offload_call(const struct construct *construct, bool computes);

// Records the runtime's answer to whether a range is present; under --pretend-device, gives ours instead.
bool offload_answer(const struct construct *construct, struct item item, bool real_answer);

// Under OpenMP's `requires unified_shared_memory` nothing is mapped, so no mapping is recorded from then on.
void offload_share_memory(void);
bool offload_memory_is_shared(const struct call *call);

// The device that an OpenMP directive means by this number, or OFFLOAD_HOST.
#define OFFLOAD_HOST UINT32_MAX
enum { OPENMP_NO_DEVICE_CLAUSE = -1, OPENMP_DEFAULT_DEVICE = -5 }; // the latter is omp_default_device
uint32_t offload_openmp_device(const struct call *call, int32_t number);

// This thread's. A negative number selects the default.
uint32_t offload_openacc_device(void);
void offload_select_openacc_device(const struct call *call, int32_t number);

// The mapping_mode for OpenACC's routines, which depends on whose runtime they belong to.
uint32_t offload_openacc_mode(struct call *call);
bool offload_is_libgomp(const struct call *call);

// Whether the call's runtime is libgomp with no device. Asking starts the runtime, as any directive does.
bool offload_runs_in_host_memory(const struct call *call);
