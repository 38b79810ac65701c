#include "inject/record/offload/pretend.h"

#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/offload.h"

// OpenACC leaves the numbers of the device types to each runtime.
enum { TYPE_CURRENT = -1, TYPE_DEFAULT = 1, TYPE_HOST = 2 };
static int32_t not_host_type(const struct call *call) { return offload_is_libgomp(call) ? 4 : 3; }
static int32_t nvidia_type(const struct call *call) { return not_host_type(call) + 1; }

bool pretend_is_on(const struct call *call) {
  static _Atomic(void *) openacc_cache, openmp_cache;
  static _Atomic int device_counts[2] = {-1, -1};
  if (!pretend_is_asked()) return false;
  bool is_openacc = call->api->runtime == RUNTIME_OPENACC;
  if (device_counts[is_openacc] < 0) {
    int (*count)(int) = is_openacc ? binding_sibling(call->real, &openacc_cache, "acc_get_num_devices")
                                   : binding_sibling(call->real, &openmp_cache, "omp_get_num_devices");
    device_counts[is_openacc] = count ? count(not_host_type(call)) : 0;
  }
  return !device_counts[is_openacc];
}

// Whether the call names a device type that the pretended device belongs to.
static bool means_pretended_device(const struct call *call) {
  int32_t type = (int32_t)CALL_OPERAND(call, device_type);
  return pretend_is_on(call) && (type == TYPE_CURRENT || type == TYPE_DEFAULT ||
                                 type == not_host_type(call) || type == nvidia_type(call));
}

// Selecting the host starts the runtime for this thread, and unlike acc_init may be repeated.
uint64_t on_device_control(struct call *call) {
  static _Atomic(void *) cache;
  if (!means_pretended_device(call)) return call_record_around(call, EVENT_CONSTRUCT, &(struct event){0});
  void (*select_type)(int) = binding_sibling(call->real, &cache, "acc_set_device_type");
  if (select_type) select_type(TYPE_HOST);
  return 0;
}

uint64_t on_device_number(struct call *call) { return means_pretended_device(call) ? 0 : call_real(call); }
uint64_t on_device_count(struct call *call) { return means_pretended_device(call) ? 1 : call_real(call); }
uint64_t on_device_type(struct call *call) {
  return pretend_is_on(call) ? (uint64_t)nvidia_type(call) : call_real(call);
}
uint64_t on_openmp_device_count(struct call *call) { return pretend_is_on(call) ? 1 : call_real(call); }

uint64_t on_device_property(struct call *call) {
  enum { MEMORY = 1, FREE_MEMORY = 2, GCC_TEXT = 0x10000, NAME = 1, VENDOR = 2, DRIVER = 3 };
  static const char *const texts[] = {
      [NAME] = "gputally pretended device", [VENDOR] = "Nvidia", [DRIVER] = "none"};
  if (!means_pretended_device(call)) return call_real(call);
  uint32_t property = (uint32_t)call_argument(call, 2);
  if (!api_has(call->api, CALL_RETURNS_TEXT))
    return property == MEMORY || property == FREE_MEMORY ? (uint64_t)80 << 30 : 0;
  property = offload_is_libgomp(call) ? property - GCC_TEXT : NAME;
  return property <= DRIVER ? (uintptr_t)texts[property] : 0;
}

void pretend_correct_device(struct call *call, size_t index) {
  if (pretend_is_on(call) && (int32_t)call_argument(call, index) == 1) *call_argument_slot(call, index) = 0;
}
