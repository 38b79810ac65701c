// The runtime routines of OpenACC and OpenMP that allocate, map, unmap and ask.
#include "inject/record/core/handlers.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/offload.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/queues.h"
#include "inject/record/offload/repair.h"
#include "inject/record/offload/reports.h"
#include "inject/record/offload/watcher.h"
#include "runtimes/cuda/cuda_abi.h"

// Begins the construct of a routine. An OpenMP routine names its device, and an OpenACC routine uses the
// thread's.
static struct construct begin(struct call *call) {
  if (call->api->runtime == RUNTIME_OPENACC)
    return offload_begin(call, offload_openacc_device(), offload_openacc_mode(call));
  enum { OPENMP_INITIAL_DEVICE = -1 }; // in a directive, the same number means that there is no device clause
  int32_t number = (int32_t)CALL_OPERAND(call, device);
  uint32_t device = number == OPENMP_INITIAL_DEVICE ? OFFLOAD_HOST : offload_openmp_device(call, number);
  return offload_begin(call, device, 0);
}

// These routines return the address and no status. NULL is a failure, unless no bytes were asked for.
uint64_t on_offload_allocation(struct call *call) {
  watcher_note_device_memory();
  bool is_openacc = call->api->runtime == RUNTIME_OPENACC;
  uint64_t bytes = CALL_OPERAND(call, bytes);
  uint64_t device = is_openacc ? offload_openacc_device() : OFFLOAD_HOST;
  if (!is_openacc) pretend_correct_devices(call); // acc_malloc is given no device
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
  pretend_correct_devices(call);
  return call_record_around(call, EVENT_RELEASE,
                            &(struct event){.release.handle = CALL_OPERAND(call, handle)});
}

uint64_t on_openmp_copy(struct call *call) {
  pretend_correct_devices(call);
  uint64_t bytes = CALL_OPERAND(call, bytes);
  struct event event = {.transfer = {.destination = CALL_OPERAND(call, to) + CALL_OPERAND(call, offset),
                                     .bytes_written = bytes,
                                     .source = CALL_OPERAND(call, from) + CALL_OPERAND(call, from_offset),
                                     .bytes_read = bytes}};
  return call_record_around(call, EVENT_TRANSFER, &event);
}

uint64_t on_openmp_fill(struct call *call) {
  pretend_correct_devices(call);
  return call_record_around(call, EVENT_TRANSFER,
                            &(struct event){.transfer = {.destination = CALL_OPERAND(call, to),
                                                         .bytes_written = CALL_OPERAND(call, bytes)}});
}

// The extent of such a copy is not checked.
uint64_t on_openmp_rectangle_copy(struct call *call) {
  pretend_correct_devices(call);
  return call_real(call);
}

// Records what an OpenACC routine does to the range that it names, and then makes the call.
static uint64_t record_range(struct call *call, enum record_type type) {
  struct construct construct = begin(call);
  construct.queue = queues_of_routine(call);
  queues_are_followed(call, construct.queue); // this may start the runtime, so it precedes the stack
  if (type == EVENT_MAP) repair_before_mapping(&construct);
  struct item item = {.address = CALL_OPERAND(call, handle), .bytes = CALL_OPERAND(call, bytes)};
  item.copies = (uint8_t)CALL_OPERAND(call, copies);
  if (api_has(call->api, CALL_FINALIZES)) item.mode |= MAPPING_FINALIZE;
  if (api_has(call->api, CALL_ASSOCIATES)) item.mode |= MAPPING_ASSOCIATED;
  offload_add(&construct, type, item);
  // Without a device there is no other memory to associate, and the runtime would refuse.
  if (api_has(call->api, CALL_ASSOCIATES) && pretend_is_on(call)) return 0;
  return offload_call(&construct, false);
}

uint64_t on_map(struct call *call) { return record_range(call, EVENT_MAP); }
uint64_t on_require(struct call *call) { return record_range(call, EVENT_REQUIRE); }

// Asks the runtime whether the mapping at `address` has gone, and records that if it has.
static void record_if_absent(struct call *call, uint64_t address) {
  static _Atomic(void *) cache;
  int (*is_present)(uint64_t, size_t) = binding_sibling(call->real, &cache, "acc_is_present");
  if (!address || !is_present || is_present(address, 1)) return;
  struct construct construct = begin(call);
  struct item item = {.address = address, .bytes = 1, .mode = MAPPING_REPORTED | MAPPING_IF_PRESENT};
  offload_add(&construct, EVENT_UNMAP, item);
}

// A runtime other than libgomp knows best when a mapping goes: it also counts directives that we do not see,
// and NVIDIA's of 2022 does not count routines as the specification does.
uint64_t on_unmap(struct call *call) {
  bool will_be_reported = reports_have_come() && !api_has(call->api, CALL_ASSOCIATES);
  uint64_t result = will_be_reported ? call_real(call) : record_range(call, EVENT_UNMAP);
  if (!offload_is_libgomp(call) && !pretend_is_on(call)) record_if_absent(call, CALL_OPERAND(call, handle));
  return result;
}

// OpenMP's routines that associate device memory return an error where OpenACC's end the program. So they are
// recorded afterwards, if they succeed.
uint64_t on_association(struct call *call) {
  struct construct construct = begin(call);
  uint64_t result = pretend_is_on(call) ? 0 : call_real(call);
  if ((uint32_t)result) return result;
  struct item item = {
      .address = CALL_OPERAND(call, handle), .bytes = CALL_OPERAND(call, bytes), .mode = MAPPING_ASSOCIATED};
  if (api_has(call->api, CALL_MAPS)) {
    offload_add(&construct, EVENT_MAP, item);
  } else {
    item.mode |= MAPPING_IF_PRESENT;
    offload_add(&construct, EVENT_UNMAP, item);
  }
  return result;
}

uint64_t on_attach(struct call *call) {
  struct construct construct = begin(call);
  const uint64_t *pointer = (const uint64_t *)CALL_OPERAND(call, handle);
  if (pointer)
    offload_add(&construct, EVENT_ATTACH, (struct item){.address = (uintptr_t)pointer, .target = *pointer});
  return offload_call(&construct, false);
}

uint64_t on_detach(struct call *call) { return record_range(call, EVENT_DETACH); }

uint64_t on_presence_query(struct call *call) {
  struct construct construct = begin(call);
  struct item item = {.address = CALL_OPERAND(call, handle), .bytes = CALL_OPERAND(call, bytes)};
  repair_before_mapping(&construct); // the program may be asking whether to map
  pretend_correct_devices(call);
  uint64_t result = call_real(call);
  bool real_answer = (uint32_t)result;
  bool answer = offload_answer(&construct, item, real_answer);
  return answer == real_answer ? result : answer;
}

// Asking for the device address of data is also a question of whether it is present.
uint64_t on_address_query(struct call *call) {
  struct construct construct = begin(call);
  pretend_correct_devices(call);
  uint64_t result = call_real(call);
  struct item item = {.address = CALL_OPERAND(call, handle), .bytes = 1};
  watcher_exempt_mapping(item.address);
  bool is_present = offload_answer(&construct, item, result);
  return is_present ? result : 0;
}

uint64_t on_select_device(struct call *call) {
  offload_select_openacc_device(call, (int32_t)CALL_OPERAND(call, device));
  return on_device_control(call);
}

uint64_t on_shutdown(struct call *call) {
  watcher_stop("the program calls acc_shutdown");
  call_record(call, EVENT_SHUTDOWN, &(struct event){.shutdown.device = offload_openacc_device()});
  if (pretend_table_is_kept()) pretend_shut_down();
  return on_device_control(call);
}
