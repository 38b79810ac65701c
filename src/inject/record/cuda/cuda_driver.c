// Contexts and code, and the few library calls that a plain row cannot describe.
#include "inject/record/cuda/cuda_driver.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/pinned.h"
#include "inject/record/cuda/waits.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_abi.h"

#include <string.h>

static _Atomic bool has_green_contexts;

void *cuda_driver_function(const struct call *call, _Atomic(void *) *cache, const char *name) {
  static _Atomic(const void *) in_driver;
  if (call->api->runtime != RUNTIME_CUDA) return in_driver ? binding_sibling(in_driver, cache, name) : NULL;
  void *function = binding_sibling(call->real, cache, name);
  if (!in_driver && function) in_driver = function;
  return function;
}

uint64_t cuda_thread_context(const struct call *call) {
  static _Atomic(void *) cache;
  int (*get_current)(uint64_t *) = cuda_driver_function(call, &cache, "cuCtxGetCurrent");
  uint64_t context = 0;
  if (!get_current || get_current(&context)) return 0;
  return context;
}

uint64_t cuda_current_context(const struct call *call) {
  return call->api->runtime == RUNTIME_CUDA ? cuda_thread_context(call) : 0;
}

bool cuda_has_green_contexts(void) { return has_green_contexts; }

int cuda_current_attribute(const struct call *call, int attribute) {
  static _Atomic(void *) device_cache, attribute_cache;
  int (*get_device)(int *) = binding_sibling(call->real, &device_cache, "cuCtxGetDevice");
  int (*get_attribute)(int *, int, int) =
      binding_sibling(call->real, &attribute_cache, "cuDeviceGetAttribute");
  int device, value;
  if (!get_device || !get_attribute || get_device(&device)) return -1;
  return get_attribute(&value, attribute, device) ? -1 : value;
}

unsigned cuda_current_architecture(const struct call *call) {
  int major = cuda_current_attribute(call, ABI_DEVICE_MAJOR);
  int minor = cuda_current_attribute(call, ABI_DEVICE_MINOR);
  return major < 0 || minor < 0 ? 0 : (unsigned)(major * 10 + minor);
}

uint64_t on_context_create(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  struct event event = {.acquire = {.handle = CALL_OPERAND(call, handle),
                                    .context = CALL_OPERAND(call, context),
                                    .device = CALL_OPERAND(call, device)}};
  call_record(call, EVENT_ACQUIRE, &event);
  self.launch_stream = 0; // the new context may be current, with default streams of its own
  return result;
}

uint64_t on_green_context(struct call *call) {
  has_green_contexts = true;
  return on_acquire(call);
}

// Releasing nothing, as cudaFree(0) does, waits for nothing.
uint64_t on_waiting_release(struct call *call) {
  if (CALL_OPERAND(call, handle)) waits_record_implicit(call);
  pinned_before_release(CALL_OPERAND(call, handle));
  return on_release(call);
}

// Only the driver knows whether this is the last reference, whose release waits and frees all.
uint64_t on_context_release(struct call *call) {
  waits_record_implicit(call);
  pinned_forget_all();
  return on_release(call);
}

uint64_t on_context_reset(struct call *call) {
  waits_record_implicit(call);
  pinned_forget_all();
  return call_record_around(call, EVENT_RESET, &(struct event){.reset.device = CALL_OPERAND(call, handle)});
}

// Only cudart passes the wrapper that nvcc puts round a program's kernels. That tells its loads from the
// user's even where it is linked in statically and stripped.
uint64_t on_library_load(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  const void *image = CALL_POINTER(call, description);
  uint32_t magic = 0;
  if (image) memcpy(&magic, image, sizeof magic);
  struct event event = {.acquire = {.handle = CALL_OPERAND(call, handle),
                                    .is_loaded_by_cudart = magic == ABI_FATBIN_WRAPPER_MAGIC}};
  call_record(call, EVENT_ACQUIRE, &event);
  return result;
}

// Programs use 0 and -1 to stand for no cuFFT plan, so destroying either is no fault.
uint64_t on_plan_destroy(struct call *call) {
  uint32_t plan = (uint32_t)CALL_OPERAND(call, handle);
  if (!plan || plan == UINT32_MAX) return call_real(call);
  return on_release(call);
}
