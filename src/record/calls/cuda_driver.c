// Look-ups, contexts and code, and the few library calls that a plain row cannot describe.
#include "record/calls/cuda_driver.h"

#include "record/binding.h"
#include "record/calls/cuda_abi.h"
#include "record/calls/cupti.h"
#include "record/calls/handlers.h"
#include "record/calls/shortcuts.h"

#include <dlfcn.h>
#include <string.h>

uint64_t cuda_current_context(const struct call *call) {
  static _Atomic(void *) cache;
  if (call->api->runtime != RUNTIME_CUDA) return 0;
  int (*get_current)(uint64_t *) = binding_sibling(call->real, &cache, "cuCtxGetCurrent");
  uint64_t context = 0;
  return get_current && !get_current(&context) ? context : 0;
}

// One name has several versions and a per-thread twin, so the function that came back chooses the row.
uint64_t on_cuda_lookup(struct call *call) {
  uint64_t result = call_real(call);
  void **function = (void **)call_argument(call, (size_t)call->api->operands[0].value);
  Dl_info symbol;
  if (call_status(call, result) || !function || !*function || !dladdr(*function, &symbol)) return result;
  const struct api *api =
      symbol.dli_saddr == *function && symbol.dli_sname ? api_named(symbol.dli_sname) : NULL;
  struct binding binding = {api, *function, EVENT_LOOKED_UP};
  if (api && !binding_is_ours(*function)) *function = shortcuts_choose(binding, binding_hand_out(binding));
  return result;
}

uint64_t on_cuda_init(struct call *call) {
  uint64_t result = on_probe(call);
  if (!call_status(call, result)) cupti_start();
  return result;
}

uint64_t on_context_create(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  struct event event = {
      .handle = call_operand(call, 0), .context = call_operand(call, 1), .detail = call_operand(call, 2)};
  call_record(call, EVENT_ACQUIRE, &event);
  return result;
}

uint64_t on_context_reset(struct call *call) {
  return call_record_around(call, EVENT_RESET, &(struct event){.handle = call_operand(call, 0)});
}

// Only cudart passes the wrapper that nvcc puts round a program's kernels. That tells its loads from the
// user's even where it is linked in statically and stripped.
uint64_t on_library_load(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  uint32_t magic;
  memcpy(&magic, call_structure(call, 1), sizeof magic);
  struct event event = {.handle = call_operand(call, 0), .detail = magic == ABI_FATBIN_WRAPPER_MAGIC};
  call_record(call, EVENT_ACQUIRE, &event);
  return result;
}

uint64_t on_plan_destroy(struct call *call) {
  uint32_t plan = (uint32_t)call_operand(call, 0); // 0 and -1 stand for no plan
  return plan && plan != UINT32_MAX ? on_release(call) : call_real(call);
}

// A non-blocking communicator exists as soon as its set-up is in progress.
uint64_t on_communicator(struct call *call) {
  uint64_t result = call_real(call);
  if (call_status(call, result) != ABI_NCCL_IN_PROGRESS && call_failed(call, result, 0)) return result;
  struct event event = {.handle = call_operand(call, 0)};
  if (event.handle) call_record(call, EVENT_ACQUIRE, &event);
  return result;
}
