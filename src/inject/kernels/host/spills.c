#include "inject/kernels/host/spills.h"

#include "inject/kernels/host/allocations.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/streams.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { GRANULE_BYTES = 2 << 20, PITCH_STEP = 512 };
// A spill leaves this much of the device free, for the driver's own needs and for small allocations.
enum { MARGIN_BYTES = 128 << 20 };

// A piece of physical memory. It has no bytes if it is not needed.
struct piece {
  uint64_t bytes;
  uint64_t handle; // 0 until it has been created
  bool is_mapped;
};

// One range of addresses, with the device's memory first and then the host's.
struct spill {
  uint64_t start;
  struct piece on_device, on_host;
  uint64_t context_serial;
  bool outlives_context; // it stands in for a stream-ordered allocation
  bool is_abandoned;
};

static struct rangemap spills; // by start
static _Atomic bool has_spilled;

static uint64_t bytes_of(const struct spill *spill) { return spill->on_device.bytes + spill->on_host.bytes; }

static bool is_pitched(const struct checked_call *call) { return hook_of(call) == hook_allocate_pitched; }
static uint64_t pitch_for(const struct checked_call *call) {
  return round_up(HOOK_OPERAND(call, width), PITCH_STEP);
}

// For cuMemCreate.
static const struct abi_memory_properties *properties_in(const struct checked_call *call) {
  return (const void *)call->arguments[2];
}

uint64_t spills_bytes_asked_by(const struct checked_call *call) {
  if (call->api->runtime != RUNTIME_CUDA || !api_has(call->api, CALL_ACQUIRES)) return 0;
  if (is_pitched(call)) {
    uint64_t bytes;
    return __builtin_mul_overflow(pitch_for(call), HOOK_OPERAND(call, height), &bytes) ? 0 : bytes;
  }
  switch (call->api->type) {
  case TYPE_DEVICE_BLOCK: break;
  case TYPE_POOL_BLOCK:
    if (hook_of(call) != hook_allocate || stream_is_capturing(hook_stream(call))) return 0;
    break;
  case TYPE_PHYSICAL_MEMORY:
    if (!HOOK_OPERAND(call, bytes) || properties_in(call)->location.type != ABI_LOCATION_DEVICE) return 0;
    break;
  default: return 0;
  }
  return HOOK_OPERAND(call, bytes);
}

static int current_device(void) {
  int device = 0;
  DRIVER(cuCtxGetDevice, WORD(&device));
  return device;
}

// The node that is nearest to the device. A machine without NUMA has only node 0, and the driver then says
// -1.
static struct abi_location host_location(void) {
  int node = 0;
  DRIVER(cuDeviceGetAttribute, WORD(&node), ABI_DEVICE_HOST_NODE, (uint64_t)current_device());
  return (struct abi_location){ABI_LOCATION_HOST_NODE, node < 0 ? 0 : node};
}

// The memory is pinned, so too much of it would starve the host instead.
static bool host_has_room(const struct context *context, uint64_t bytes) {
  uint64_t hosts_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  return context->spilled_bytes + bytes <= hosts_bytes / 2;
}

static bool map_piece(struct piece *piece, uint64_t start, struct abi_location location) {
  if (!piece->bytes) return true;
  struct abi_memory_properties properties = {.type = ABI_ALLOCATION_PINNED, .location = location};
  uint64_t handle;
  if (DRIVER_WAITING(cuMemCreate, WORD(&handle), piece->bytes, WORD(&properties), 0)) return false;
  piece->handle = handle;
  piece->is_mapped = !DRIVER_WAITING(cuMemMap, start, piece->bytes, 0, handle, 0);
  return piece->is_mapped;
}

static void unmap_piece(const struct piece *piece, uint64_t start) {
  if (piece->is_mapped) DRIVER_WAITING(cuMemUnmap, start, piece->bytes);
  if (piece->handle) DRIVER_WAITING(cuMemRelease, piece->handle);
}

static void unmap(const struct spill *spill) {
  unmap_piece(&spill->on_device, spill->start);
  unmap_piece(&spill->on_host, spill->start + spill->on_device.bytes);
  DRIVER(cuMemAddressFree, spill->start, bytes_of(spill));
}

static bool open_to(const struct spill *spill, int device) {
  struct abi_memory_access access = {{ABI_LOCATION_DEVICE, device}, ABI_ACCESS_READ_WRITE};
  return !DRIVER_WAITING(cuMemSetAccess, spill->start, bytes_of(spill), WORD(&access), 1);
}

// Peer access does not extend to virtual memory. The driver refuses the devices that are no peers.
static void open_to_peers(const struct spill *spill) {
  int count = 0;
  DRIVER(cuDeviceGetCount, WORD(&count));
  for (int device = 0; device < count; device++)
    if (device != current_device()) open_to(spill, device);
}

static bool map(struct spill *spill) {
  if (DRIVER(cuMemAddressReserve, WORD(&spill->start), bytes_of(spill), GRANULE_BYTES, 0, 0)) return false;
  struct abi_location device = {ABI_LOCATION_DEVICE, current_device()};
  bool is_usable = map_piece(&spill->on_device, spill->start, device) &&
                   map_piece(&spill->on_host, spill->start + spill->on_device.bytes, host_location()) &&
                   open_to(spill, device.id);
  if (!is_usable) {
    unmap(spill);
    return false;
  }
  if (allocations_start_written) open_to_peers(spill);
  return true;
}

static uint64_t *answer_of(const struct checked_call *call) {
  return (uint64_t *)*HOOK_ARGUMENT(call, handle);
}

static void note_served(struct context *context, uint64_t host_bytes) {
  recovery_note_result(0);
  context->spilled_bytes += host_bytes;
  recorder->log("kernel checker: gave an allocation %" PRIu64 " bytes of the host's memory", host_bytes);
  allocations_report_loss(context, LOSS_BY_SPILL);
}

// The program maps and releases this memory itself, so it is not followed here, and is never counted off.
static bool serve_physical_memory(const struct checked_call *call, struct context *context, uint64_t bytes) {
  struct abi_memory_properties properties = {
      .type = ABI_ALLOCATION_PINNED,
      .handle_types = properties_in(call)->handle_types,
      .location = host_location(),
  };
  if (!host_has_room(context, bytes)) return false;
  if (DRIVER_WAITING(cuMemCreate, WORD(answer_of(call)), bytes, WORD(&properties), 0)) return false;
  note_served(context, bytes);
  return true;
}

bool spills_serve(const struct checked_call *call, struct context *context, uint64_t free_bytes) {
  uint64_t bytes = round_up(spills_bytes_asked_by(call), GRANULE_BYTES);
  if (!bytes) return false;
  if (call->api->type == TYPE_PHYSICAL_MEMORY) return serve_physical_memory(call, context, bytes);

  uint64_t room = round_down(free_bytes - least_of(free_bytes, MARGIN_BYTES), GRANULE_BYTES);
  struct spill *spill = NEW(struct spill);
  spill->on_device.bytes = least_of(bytes, room);
  spill->on_host.bytes = bytes - spill->on_device.bytes;
  spill->context_serial = context->serial;
  spill->outlives_context = call->api->type == TYPE_POOL_BLOCK;
  if (!host_has_room(context, spill->on_host.bytes) || !map(spill)) {
    free(spill);
    return false;
  }
  rangemap_put(&spills, spill->start, spill);
  has_spilled = true;
  *answer_of(call) = spill->start;
  if (is_pitched(call)) *(uint64_t *)*HOOK_ARGUMENT(call, pitch) = pitch_for(call);
  note_served(context, spill->on_host.bytes);
  return true;
}

uint64_t spills_start_of(uint64_t address) {
  const struct spill *spill = rangemap_at_or_below(&spills, address).value;
  return spill && address < spill->start + bytes_of(spill) ? spill->start : 0;
}

bool spills_release(uint64_t start) {
  struct spill *spill = rangemap_remove(&spills, start);
  if (!spill) return false;
  unmap(spill);
  struct context *context = contexts_find_serial(spill->context_serial);
  if (context) context->spilled_bytes -= spill->on_host.bytes;
  if (context && spill->is_abandoned) context->abandoned_bytes -= bytes_of(spill);
  free(spill);
  return true;
}

bool spills_take_free(const struct checked_call *call) {
  if (!has_spilled || (hook_of(call) != hook_free && hook_of(call) != hook_free_ordered)) return false;
  lock_take_even_if_stopped();
  struct spill *spill = rangemap_get(&spills, HOOK_OPERAND(call, handle));
  // The driver refuses to capture the free of what no graph allocated.
  bool is_captured = hook_of(call) == hook_free_ordered && stream_is_capturing(hook_stream(call));
  bool is_taken = spill && !spill->is_abandoned && !is_captured;
  if (is_taken) {
    spill->is_abandoned = true;
    struct context *context = contexts_find_serial(spill->context_serial);
    if (context) context->abandoned_bytes += bytes_of(spill);
    recovery_note_result(0);
  }
  lock_give();
  return is_taken;
}

bool spills_release_abandoned(const struct context *context) {
  size_t count_before = spills.count;
  RANGEMAP_EACH (entry, &spills) {
    const struct spill *spill = entry.value;
    if (spill->context_serial == context->serial && spill->is_abandoned) spills_release(spill->start);
  }
  return spills.count < count_before;
}

void spills_release_all(const struct context *context) {
  RANGEMAP_EACH (entry, &spills) {
    const struct spill *spill = entry.value;
    if (spill->context_serial != context->serial) continue;
    if (spill->is_abandoned || !spill->outlives_context) spills_release(spill->start);
  }
}
