// The runtime routines of OpenACC and OpenMP that allocate, map, unmap and ask.
#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/offload.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/repair.h"
#include "inject/record/offload/reports.h"
#include "runtimes/cuda/cuda_abi.h"

// An OpenMP routine names its device. An OpenACC routine uses the thread's.
static struct construct begin(struct call *call) {
  if (call->api->runtime == RUNTIME_OPENACC)
    return offload_begin(call, offload_openacc_device(), offload_openacc_mode(call));
  enum { OPENMP_INITIAL_DEVICE = -1 }; // in a directive, the same number means that there is no device clause
  int32_t number = (int32_t)CALL_OPERAND(call, device);
  return offload_begin(
      call, number == OPENMP_INITIAL_DEVICE ? OFFLOAD_HOST : offload_openmp_device(call, number), 0);
}

uint64_t on_offload_allocation(struct call *call) {
  bool is_openacc = call->api->runtime == RUNTIME_OPENACC;
  uint64_t bytes = CALL_OPERAND(call, bytes);
  uint64_t device = is_openacc ? offload_openacc_device() : OFFLOAD_HOST;
  if (!is_openacc) pretend_correct_device(call, 1);
  uint64_t address = call_real(call);
  if (address) {
    struct event event = {.acquire = {.handle = address, .bytes = bytes, .context = device}};
    call_record(call, EVENT_ACQUIRE, &event);
  } else if (bytes) {
    struct event event = {.head.result = CUDA_ERROR_OUT_OF_MEMORY,
                          .failure = {.bytes = bytes, .context = device}};
    call_record(call, EVENT_FAILURE, &event);
  }
  return address;
}

uint64_t on_openmp_free(struct call *call) {
  pretend_correct_device(call, 1);
  return call_record_around(call, EVENT_RELEASE,
                            &(struct event){.release.handle = CALL_OPERAND(call, handle)});
}

uint64_t on_openmp_copy(struct call *call) {
  pretend_correct_device(call, 5);
  pretend_correct_device(call, 6);
  uint64_t bytes = CALL_OPERAND(call, bytes);
  struct event event = {.transfer = {.destination = CALL_OPERAND(call, to) + CALL_OPERAND(call, offset),
                                     .bytes_written = bytes,
                                     .source = CALL_OPERAND(call, from) + CALL_OPERAND(call, from_offset),
                                     .bytes_read = bytes}};
  return call_record_around(call, EVENT_TRANSFER, &event);
}

uint64_t on_openmp_fill(struct call *call) {
  pretend_correct_device(call, 3);
  return call_record_around(call, EVENT_TRANSFER,
                            &(struct event){.transfer = {.destination = CALL_OPERAND(call, to),
                                                         .bytes_written = CALL_OPERAND(call, bytes)}});
}

uint64_t on_openmp_rectangle_copy(struct call *call) {
  pretend_correct_device(call, 9);
  pretend_correct_device(call, 10);
  return call_real(call);
}

static uint64_t record_range(struct call *call, enum record_type type, uint32_t mode) {
  struct construct construct = begin(call);
  if (type == EVENT_MAP) repair_before_mapping(&construct);
  if (api_has(call->api, CALL_FINALIZES)) mode |= MAPPING_FINALIZE;
  if (api_has(call->api, CALL_ASSOCIATES)) mode |= MAPPING_ASSOCIATED;
  offload_add(&construct, type,
              (struct item){CALL_OPERAND(call, handle), CALL_OPERAND(call, bytes), mode, NULL});
  // Without a device there is no other memory to associate, and the runtime would refuse.
  return (mode & MAPPING_ASSOCIATED) && pretend_is_on(call) ? 0 : offload_call(&construct, false);
}

uint64_t on_map(struct call *call) { return record_range(call, EVENT_MAP, 0); }
uint64_t on_require(struct call *call) { return record_range(call, EVENT_REQUIRE, 0); }

// Another compiler's runtime knows best when a mapping goes: it also counts directives that we do not see,
// and NVIDIA's of 2022 does not count routines as the specification does.
uint64_t on_unmap(struct call *call) {
  static _Atomic(void *) cache;
  bool told = reports_have_come() && !api_has(call->api, CALL_ASSOCIATES);
  uint64_t result = told ? call_real(call) : record_range(call, EVENT_UNMAP, 0);
  if (offload_is_libgomp(call) || pretend_is_on(call)) return result;
  int (*is_present)(uint64_t, size_t) = binding_sibling(call->real, &cache, "acc_is_present");
  struct item item = {CALL_OPERAND(call, handle), 1, MAPPING_REPORTED | MAPPING_IF_PRESENT, NULL};
  if (item.address && is_present && !is_present(item.address, 1)) {
    struct construct construct = begin(call);
    offload_add(&construct, EVENT_UNMAP, item);
  }
  return result;
}

// These return an error where OpenACC's end the program, so they are recorded if they succeed.
uint64_t on_association(struct call *call) {
  struct construct construct = begin(call);
  bool begins = api_has(call->api, CALL_MAPS);
  uint64_t result = pretend_is_on(call) ? 0 : call_real(call);
  struct item item = {CALL_OPERAND(call, handle), CALL_OPERAND(call, bytes),
                      MAPPING_ASSOCIATED | (begins ? 0 : MAPPING_IF_PRESENT), NULL};
  if (!(uint32_t)result) offload_add(&construct, begins ? EVENT_MAP : EVENT_UNMAP, item);
  return result;
}

uint64_t on_attach(struct call *call) {
  struct construct construct = begin(call);
  const uint64_t *pointer = (const uint64_t *)CALL_OPERAND(call, handle);
  if (pointer) offload_add(&construct, EVENT_ATTACH, (struct item){(uintptr_t)pointer, *pointer, 0, NULL});
  return offload_call(&construct, false);
}

uint64_t on_detach(struct call *call) { return record_range(call, EVENT_DETACH, 0); }

uint64_t on_presence_query(struct call *call) {
  struct construct construct = begin(call);
  struct item item = {.address = CALL_OPERAND(call, handle), .bytes = CALL_OPERAND(call, bytes)};
  repair_before_mapping(&construct); // the program may be asking whether to map
  if (call->api->runtime == RUNTIME_OPENMP) pretend_correct_device(call, 1);
  uint64_t result = call_real(call);
  bool present = offload_answer(&construct, item, (uint32_t)result);
  return present == ((uint32_t)result != 0) ? result : present;
}

uint64_t on_address_query(struct call *call) {
  struct construct construct = begin(call);
  if (call->api->runtime == RUNTIME_OPENMP) pretend_correct_device(call, 1);
  uint64_t result = call_real(call);
  return offload_answer(&construct, (struct item){.address = CALL_OPERAND(call, handle), .bytes = 1}, result)
             ? result
             : 0;
}

uint64_t on_select_device(struct call *call) {
  offload_select_openacc_device(call, (int32_t)CALL_OPERAND(call, device));
  return on_device_control(call);
}

uint64_t on_shutdown(struct call *call) {
  call_record(call, EVENT_SHUTDOWN, &(struct event){.shutdown.device = offload_openacc_device()});
  if (pretend_is_asked()) pretend_apply(EVENT_SHUTDOWN, &(struct event){0});
  return on_device_control(call);
}
