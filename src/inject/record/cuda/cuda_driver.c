// Contexts and code, and the few library calls that a plain row cannot describe.
#include "inject/record/cuda/cuda_driver.h"

#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_abi.h"

#include <string.h>

uint64_t cuda_current_context(const struct call *call) {
  static _Atomic(void *) cache;
  if (call->api->runtime != RUNTIME_CUDA) return 0;
  int (*get_current)(uint64_t *) = binding_sibling(call->real, &cache, "cuCtxGetCurrent");
  uint64_t context = 0;
  return get_current && !get_current(&context) ? context : 0;
}

unsigned cuda_current_architecture(const struct call *call) {
  static _Atomic(void *) caches[2];
  int (*get_device)(int *) = binding_sibling(call->real, &caches[0], "cuCtxGetDevice");
  int (*get)(int *, int, int) = binding_sibling(call->real, &caches[1], "cuDeviceGetAttribute");
  int device, major, minor;
  bool is_known = get_device && get && !get_device(&device) && !get(&major, ABI_DEVICE_MAJOR, device) &&
                  !get(&minor, ABI_DEVICE_MINOR, device);
  return is_known ? (unsigned)(major * 10 + minor) : 0;
}

uint64_t on_context_create(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  struct event event = {.acquire = {.handle = CALL_OPERAND(call, handle),
                                    .context = CALL_OPERAND(call, context),
                                    .device = CALL_OPERAND(call, device)}};
  call_record(call, EVENT_ACQUIRE, &event);
  return result;
}

uint64_t on_context_reset(struct call *call) {
  return call_record_around(call, EVENT_RESET, &(struct event){.reset.device = CALL_OPERAND(call, handle)});
}

// Only cudart passes the wrapper that nvcc puts round a program's kernels. That tells its loads from the
// user's even where it is linked in statically and stripped.
uint64_t on_library_load(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  uint32_t magic;
  memcpy(&magic, CALL_POINTER(call, description), sizeof magic);
  struct event event = {.acquire = {.handle = CALL_OPERAND(call, handle),
                                    .is_loaded_by_cudart = magic == ABI_FATBIN_WRAPPER_MAGIC}};
  call_record(call, EVENT_ACQUIRE, &event);
  return result;
}

uint64_t on_plan_destroy(struct call *call) {
  uint32_t plan = (uint32_t)CALL_OPERAND(call, handle); // 0 and -1 stand for no plan
  return plan && plan != UINT32_MAX ? on_release(call) : call_real(call);
}
