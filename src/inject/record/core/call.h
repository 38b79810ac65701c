// One intercepted call, as its handler sees it. A call lives on its thread's stack.
//
// Addresses are reused across threads, so order matters: record a release before the real call and an
// acquisition after it. Nothing here changes errno.
#pragma once

#include "format/description.h"
#include "format/event.h"
#include "inject/record/core/api.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/spool_writer.h"

struct call;

// What --profile learns of a call while its handler runs.
struct stopwatch {
  uint64_t (*hook)(struct call *call); // the one that the call had before
  uint64_t start, end, bytes;
  bool computes;
  struct awaited_copies *awaited; // those to the host that the call is about to make, or NULL
};

struct call {
  const struct api *api;
  void *real;
  struct call_frame *frame;
  size_t words;                        // of arguments to pass on
  uint8_t flags;                       // the event_flags of its events
  uint32_t stack;                      // taken once, when first needed
  uint64_t (*hook)(struct call *call); // under --kernels and --profile, it stands in for the real function
  struct stopwatch *stopwatch;
  uint64_t operation; // the number of its launch, once that has an event of its own
};

// For a C function of ours that the program or a runtime calls. `slot` is its RETURN_SLOT.
static inline struct call call_without_arguments(const struct api *api, void *real, const uint64_t *slot) {
  struct call_frame *frame =
      (struct call_frame *)((uintptr_t)slot - offsetof(struct call_frame, return_address));
  return (struct call){.api = api, .real = real, .frame = frame};
}

static inline uint64_t *call_argument_slot(const struct call *call, size_t index) {
  return index < REGISTER_ARGUMENTS ? &call->frame->registers[index]
                                    : &call->frame->stacked[index - REGISTER_ARGUMENTS];
}
static inline uint64_t call_argument(const struct call *call, size_t index) {
  return *call_argument_slot(call, index);
}

static inline uint64_t call_operand_value(const struct call *call, struct operand operand) {
  if (!operand_is_argument(operand)) return (uint64_t)(int64_t)operand.value;
  return operand_decode(operand, call_argument(call, (size_t)operand.value));
}

// These read an operand by its name in struct operands, as in CALL_OPERAND(call, bytes).
#define CALL_OPERAND(call, name) call_operand_value(call, (call)->api->operands.name)
#define CALL_POINTER(call, name) ((const void *)CALL_OPERAND(call, name))
#define CALL_HAS_OPERAND(call, name) ((call)->api->operands.name.form != FORM_NONE)

// The address of the variable that receives the call's handle, if one does. A retry uses the same.
static inline uint64_t call_destination(const struct call *call) {
  struct operand handle = call->api->operands.handle;
  bool is_stored = handle.form == FORM_OUT || handle.form == FORM_OUT_INT;
  return is_stored ? call_argument(call, (size_t)handle.value) : 0;
}

static inline uint16_t call_api_number(const struct call *call) { return (uint16_t)(call->api->row + 1); }

static inline uint64_t call_real(struct call *call) {
  return call->hook ? call->hook(call) : entry_forward(call->frame, call->real, call->words);
}

// The status in a real call's result: 0 for success, and for runtimes whose calls return none.
static inline uint16_t call_status(const struct call *call, uint64_t result) {
  return runtime_has(call->api->runtime, RUNTIME_IS_OFFLOAD) ? 0 : (uint16_t)result;
}

// Takes the stack now, which call_record otherwise does when it is first needed.
void call_take_stack(struct call *call);

// Fills in the event's call, thread and stack, and appends it. Launches and steps go without a stack.
struct spool_ticket call_record(struct call *call, enum record_type type, struct event *event);

// Records the event, makes the real call, and adds its status to the event. If the call crashes, or ends
// the program, the event is on record and marked EVENT_IN_CALL.
uint64_t call_record_around(struct call *call, enum record_type type, struct event *event);

void call_record_failure(struct call *call, uint16_t status, uint64_t bytes);

// Records a failure if `result` is one, and says whether it was. `bytes` is what the call asked for.
static inline bool call_failed(struct call *call, uint64_t result, uint64_t bytes) {
  uint16_t status = call_status(call, result);
  if (status) call_record_failure(call, status, bytes);
  return status;
}

// True if this thread is inside an intercepted call. `slot` is the asking function's RETURN_SLOT.
bool call_in_progress(const uint64_t *slot);
