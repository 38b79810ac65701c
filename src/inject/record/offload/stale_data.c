#include "inject/record/offload/stale_data.h"

#include "inject/record/core/process.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/pretend.h"

#include <errno.h>
#include <string.h>

static bool is_wanted(void) { return process_control()->options & RUN_KERNELS; }

// GCC has omp_get_mapped_ptr only from version 13. This asks as `target data use_device_addr` does, which
// leaves an address that is not mapped as it is.
static uint64_t ask_libgomp(const struct construct *construct, uint64_t host) {
  enum { KIND_USE_DEVICE_IF_PRESENT = 0x10 };
  static _Atomic(void *) begin_cache, end_cache;
  void (*begin)(int, size_t, uint64_t *, size_t *, uint16_t *) =
      binding_sibling(construct->call->real, &begin_cache, "GOMP_target_data_ext");
  void (*end)(void) = binding_sibling(construct->call->real, &end_cache, "GOMP_target_end_data");
  if (!begin || !end) return 0;
  uint64_t address = host;
  begin((int)construct->device, 1, &address, &(size_t){0}, &(uint16_t){KIND_USE_DEVICE_IF_PRESENT});
  end();
  return address;
}

// 0 if the byte is not mapped, or if the device shares the host's memory.
static uint64_t device_address_of(const struct construct *construct, uint64_t host) {
  static _Atomic(void *) openacc_cache, openmp_cache;
  const struct call *call = construct->call;
  int saved = errno;
  uint64_t address = 0;
  if (call->api->runtime == RUNTIME_OPENACC) {
    uint64_t (*ask)(uint64_t) = binding_sibling(call->real, &openacc_cache, "acc_deviceptr");
    if (ask) address = ask(host);
  } else if (offload_is_libgomp(call)) {
    address = ask_libgomp(construct, host);
  } else {
    uint64_t (*ask)(uint64_t, int) = binding_sibling(call->real, &openmp_cache, "omp_get_mapped_ptr");
    if (ask) address = ask(host, (int)construct->device);
  }
  errno = saved;
  return address == host ? 0 : address;
}

// Both ends are asked for, since a part of the range may have been mapped again by itself.
static uint64_t find_on_device(const void *construct, uint64_t host, uint64_t bytes) {
  uint64_t start = device_address_of(construct, host);
  if (!start || device_address_of(construct, host + bytes - 1) != start + bytes - 1) return 0;
  return start;
}

static bool may_copy_later(const struct construct *construct) {
  const char *name = construct->call->api->name;
  return construct->is_async || strstr(name, "_async") || strstr(name, "_nowait");
}

// What a compute construct maps for itself cannot be stale in it. Nor is a descriptor the program's to
// update.
static bool maps_lastingly(const struct construct *construct, struct item item) {
  uint32_t others = MAPPING_COMPUTES | MAPPING_DESCRIPTOR | MAPPING_IF_PRESENT | MAPPING_REQUIRED |
                    MAPPING_PERMANENT | MAPPING_ASSOCIATED;
  if ((item.mode | construct->mode) & others) return false;
  return !device_address_of(construct, item.address + item.bytes - 1);
}

void stale_data_note_item(const struct construct *construct, enum record_type type, struct item item) {
  if (!is_wanted() || ((item.mode | construct->mode) & (MAPPING_UNSEEN_DIRECTIVES | MAPPING_REPORTED)))
    return;
  if (pretend_is_on(construct->call)) return;
  if (type == EVENT_MAP && maps_lastingly(construct, item))
    checker_note_mapping(MAPPED_NEWLY, item.address, item.bytes);
  bool always_copies = (type == EVENT_REQUIRE && item.copies) || (item.copies & COPIES_ALWAYS);
  bool copies_in =
      type == EVENT_MAP && (item.copies & COPIES_TO_DEVICE) && !(construct->mode & MAPPING_COMPUTES);
  if ((always_copies || copies_in) && may_copy_later(construct))
    checker_note_mapping(MAPPED_AND_COPIED_LATER, item.address, item.bytes);
  else if (always_copies && !(construct->mode & MAPPING_COMPUTES))
    checker_note_mapping(MAPPED_AND_COPIED, item.address, item.bytes);
}

void stale_data_end_directive(void) {
  if (is_wanted()) checker_note_mapping(MAPPED_COPIES_ARE_DONE, 0, 0);
}

void stale_data_begin_construct(const struct construct *construct) {
  if (is_wanted()) checker_compare_mappings(find_on_device, construct);
}

void stale_data_stop(void) {
  if (is_wanted()) checker_note_mapping(MAPPED_AND_COPIED_LATER, 0, UINT64_MAX);
}
