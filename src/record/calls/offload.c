// The routines of directive-based runtimes. They report errors by ending the program, so their events are
// recorded before the real call.
#include "record/call.h"
#include "record/calls/cuda_abi.h"
#include "record/calls/handlers.h"
#include "record/frame_watch.h"
#include "record/host_memory.h"
#include "record/thread.h"

uint64_t on_offload_allocation(struct call *call) {
  uint64_t address = call_real(call);
  struct event event = {.handle = address, .bytes = call_operand(call, 0), .context = self.device};
  if (!address) event.head.result = CUDA_ERROR_OUT_OF_MEMORY;
  if (address || event.bytes) call_record(call, address ? EVENT_ACQUIRE : EVENT_FAILURE, &event);
  return address;
}

static uint64_t record_range(struct call *call, enum record_type type) {
  struct event event = {.handle = call_operand(call, 0),
                        .bytes = call_operand(call, 1),
                        .context = self.device,
                        .detail = call_operand(call, 2)};
  return event.handle && event.bytes ? call_record_around(call, type, &event) : call_real(call);
}

uint64_t on_map(struct call *call) {
  uint64_t result = record_range(call, EVENT_MAP), address = call_operand(call, 0);
  if (call->stack) {
    host_memory_watch(address);
    frame_watch_add(address);
  }
  return result;
}

uint64_t on_unmap(struct call *call) { return record_range(call, EVENT_UNMAP); }
uint64_t on_require(struct call *call) { return record_range(call, EVENT_REQUIRE); }

uint64_t on_attach(struct call *call) {
  const uint64_t *pointer = (const uint64_t *)call_operand(call, 0);
  if (!pointer) return call_real(call);
  struct event event = {.handle = (uintptr_t)pointer, .bytes = *pointer, .context = self.device};
  return call_record_around(call, EVENT_ATTACH, &event);
}

uint64_t on_detach(struct call *call) {
  struct event event = {.handle = call_operand(call, 0), .context = self.device, .detail = call_operand(call, 1)};
  return call_record_around(call, EVENT_DETACH, &event);
}

// Without a device the answer is always yes, and a program may then skip a mapping that it would have made.
uint64_t on_presence_query(struct call *call) {
  uint64_t result = call_real(call);
  bool returns_int = call->api->operands[1].form != FORM_NONE;
  struct event event = {.handle = call_operand(call, 0), .bytes = call_operand(call, 1), .context = self.device};
  if (returns_int ? (uint32_t)result : result) call_record(call, EVENT_PRESENCE_QUERY, &event);
  return result;
}

uint64_t on_select_device(struct call *call) {
  int32_t device = (int32_t)call_operand(call, 0);
  self.device = device < 0 ? 0 : (uint32_t)device;
  return call_real(call);
}

uint64_t on_shutdown(struct call *call) {
  return call_record_around(call, EVENT_SHUTDOWN, &(struct event){.context = self.device});
}
