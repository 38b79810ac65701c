#include "inject/record/offload/pretend.h"

#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/offload.h"

// OpenACC leaves the numbers of the device types to each runtime.
enum { TYPE_CURRENT = -1, TYPE_DEFAULT = 1, TYPE_HOST = 2 };
static int32_t not_host_type(const struct call *call) { return offload_is_libgomp(call) ? 4 : 3; }
static int32_t nvidia_type(const struct call *call) { return not_host_type(call) + 1; }

// Asks the runtime how many real devices it has.
static int count_real_devices(const struct call *call) {
  static _Atomic(void *) openacc_cache, openmp_cache;
  if (call->api->runtime == RUNTIME_OPENACC) {
    int (*count_of_type)(int) = binding_sibling(call->real, &openacc_cache, "acc_get_num_devices");
    return count_of_type ? count_of_type(not_host_type(call)) : 0;
  }
  int (*count)(void) = binding_sibling(call->real, &openmp_cache, "omp_get_num_devices");
  return count ? count() : 0;
}

bool pretend_is_on(const struct call *call) {
  enum { NOT_ASKED = -1 };
  static _Atomic int device_counts[2] = {NOT_ASKED, NOT_ASKED}; // OpenMP's and OpenACC's
  if (!pretend_is_asked()) return false;
  _Atomic int *count = &device_counts[call->api->runtime == RUNTIME_OPENACC];
  if (*count < 0) *count = count_real_devices(call);
  return *count == 0;
}

// Whether the call names a device type that the pretended device belongs to.
static bool means_pretended_device(const struct call *call) {
  if (!pretend_is_on(call)) return false;
  int32_t type = (int32_t)CALL_OPERAND(call, device_type);
  return type == TYPE_CURRENT || type == TYPE_DEFAULT || type == not_host_type(call) ||
         type == nvidia_type(call);
}

// For acc_init, acc_shutdown and the calls that select a device. The host is selected in place of the
// pretended device. That starts the runtime for this thread, and unlike acc_init it may be repeated.
uint64_t on_device_control(struct call *call) {
  static _Atomic(void *) cache;
  if (!means_pretended_device(call)) return call_record_around(call, EVENT_CONSTRUCT, &(struct event){0});
  void (*select_type)(int) = binding_sibling(call->real, &cache, "acc_set_device_type");
  if (select_type) select_type(TYPE_HOST);
  return 0;
}

uint64_t on_device_number(struct call *call) {
  if (means_pretended_device(call)) return 0;
  return call_real(call);
}

uint64_t on_device_count(struct call *call) {
  if (means_pretended_device(call)) return 1;
  return call_real(call);
}

uint64_t on_device_type(struct call *call) {
  if (pretend_is_on(call)) return (uint64_t)nvidia_type(call);
  return call_real(call);
}

enum { REAL_HOST = 0, PRETENDED_HOST = 1 };
static _Atomic bool has_told_count;

bool pretend_names_host(int32_t number) { return number == PRETENDED_HOST && has_told_count; }

// This also serves omp_get_initial_device, since the host's number is the count of devices.
uint64_t on_openmp_device_count(struct call *call) {
  if (!pretend_is_on(call)) return call_real(call);
  has_told_count = true;
  return PRETENDED_HOST;
}

static uint64_t numeric_property(uint32_t property) {
  enum { MEMORY = 1, FREE_MEMORY = 2 };
  const uint64_t device_bytes = (uint64_t)80 << 30;
  return property == MEMORY || property == FREE_MEMORY ? device_bytes : 0;
}

// Only libgomp's numbers for these properties are known. Any other runtime is given the name for each.
static const char *text_property(const struct call *call, uint32_t property) {
  enum { GCC_NAME = 0x10001, GCC_VENDOR = 0x10002, GCC_DRIVER = 0x10003 };
  if (!offload_is_libgomp(call)) property = GCC_NAME;
  switch (property) {
  case GCC_NAME: return "gputally pretended device";
  case GCC_VENDOR: return "Nvidia";
  case GCC_DRIVER: return "none";
  default: return NULL;
  }
}

uint64_t on_device_property(struct call *call) {
  if (!means_pretended_device(call)) return call_real(call);
  uint32_t property = (uint32_t)CALL_OPERAND(call, flags);
  if (api_has(call->api, CALL_RETURNS_TEXT)) return (uintptr_t)text_property(call, property);
  return numeric_property(property);
}

static void correct_device(struct call *call, struct operand device) {
  if (!operand_is_argument(device) || !pretend_is_on(call)) return;
  uint64_t *argument = call_argument_slot(call, (size_t)device.value);
  if ((int32_t)*argument > REAL_HOST) *argument = REAL_HOST;
}

void pretend_correct_devices(struct call *call) {
  correct_device(call, call->api->operands.device);
  correct_device(call, call->api->operands.from_device);
}
