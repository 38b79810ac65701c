// Pads what the program allocates, holds back what it frees, and hides both from its queries.
#include "inject/kernels/host/allocation_hooks.h"

#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/waits.h"

// The driver rounds a small allocation up to the first step, and a large one to the second.
enum { SMALL_STEP = 512, LARGE_STEP = 1 << PAGE_SHIFT, LEAST_LARGE_BYTES = 1 << 20 };
enum { MOST_SPACER_BYTES = 1 << 16 };

// A larger request is bound to fail, and padding it could overflow.
static const uint64_t MOST_BYTES = (uint64_t)1 << 48;

// By asking for all that the driver would round up to, we know that nothing else lies there.
static uint64_t padded_size(uint64_t bytes) {
  uint64_t step = bytes < LEAST_LARGE_BYTES ? SMALL_STEP : LARGE_STEP;
  return round_up(bytes + LEAST_PADDING, step);
}

static uint64_t *address_given_by(const struct checked_call *call) { return (uint64_t *)call->arguments[0]; }

static enum allocation_kind kind_allocated_by(const struct checked_call *call) {
  switch (call->api->type) {
  case TYPE_POOL_BLOCK: return ALLOCATION_STREAM_ORDERED;
  case TYPE_MANAGED_BLOCK: return ALLOCATION_MANAGED;
  case TYPE_PINNED_BLOCK: return ALLOCATION_PINNED;
  default: return ALLOCATION_DEVICE;
  }
}

// The serial number of the context that is to follow a new allocation, or 0 if none can. An allocation that
// is captured belongs to its graph, which makes and frees it unseen.
static uint64_t context_to_follow_in(uint64_t stream) {
  lock_take();
  bool is_captured = stream && stream_is_capturing(stream);
  const struct context *context = is_captured ? NULL : contexts_current();
  uint64_t serial = context ? context->serial : 0;
  lock_give();
  return serial;
}

// A small allocation that follows none of ours has no padding before it, to catch an access before its start.
// It then becomes a spacer, and the program gets the driver's next, which usually lies right after it.
static void add_spacer(const struct checked_call *call, struct allocation *wanted) {
  bool is_plain = hook_of(call) == hook_allocate && wanted->kind == ALLOCATION_DEVICE;
  if (!is_plain || wanted->padded_bytes > MOST_SPACER_BYTES || allocations_at(wanted->start - 1)) return;
  uint64_t second;
  if (DRIVER_WAITING(cuMemAlloc_v2, WORD(&second), wanted->padded_bytes)) return;
  struct allocation spacer = {
      .context = wanted->context,
      .kind = ALLOCATION_DEVICE,
      .start = wanted->start,
      .padded_bytes = wanted->padded_bytes,
  };
  wanted->spacer = allocations_add(spacer, 0);
  wanted->start = second;
  *address_given_by(call) = second;
}

// The device sees all pinned memory at the host's own address, except for write-combined memory.
static bool has_same_address_on_device(const struct allocation *allocation) {
  if (allocation->kind != ALLOCATION_PINNED) return true;
  uint64_t on_device;
  if (DRIVER(cuMemHostGetDevicePointer_v2, WORD(&on_device), allocation->start, 0)) return false;
  return on_device == allocation->start;
}

// For a call that has succeeded with padding. Its context may have ended since it was looked up.
static void follow(const struct checked_call *call, uint64_t serial, struct allocation wanted,
                   uint64_t stream) {
  recovery_attempt()->has_unrecorded_padding = true;
  lock_take();
  wanted.context = contexts_find_serial(serial);
  wanted.start = *address_given_by(call);
  if (wanted.context && has_same_address_on_device(&wanted)) {
    add_spacer(call, &wanted);
    allocations_add(wanted, stream);
  }
  recovery_attempt()->has_unrecorded_padding = false;
  lock_give();
}

void allocation_undo(const struct checked_call *call) {
  uint64_t start = *address_given_by(call);
  switch (kind_allocated_by(call)) {
  case ALLOCATION_PINNED: DRIVER_WAITING(cuMemFreeHost, start); break;
  case ALLOCATION_STREAM_ORDERED: DRIVER(cuMemFreeAsync, start, hook_stream(call)); break;
  case ALLOCATION_DEVICE:
  case ALLOCATION_MANAGED: DRIVER_WAITING(cuMemFree_v2, start); break;
  }
}

uint32_t hook_allocate(struct checked_call *call) {
  uint64_t *size = &call->arguments[1];
  uint64_t bytes = *size;
  if (!bytes || bytes >= MOST_BYTES) return hook_forward(call);
  struct allocation wanted = {
      .kind = kind_allocated_by(call), .bytes = bytes, .padded_bytes = padded_size(bytes)};
  uint64_t stream = wanted.kind == ALLOCATION_STREAM_ORDERED ? hook_stream(call) : 0;
  uint64_t serial = context_to_follow_in(stream);
  if (!serial) return hook_forward(call);

  *size = wanted.padded_bytes;
  uint32_t result = hook_forward(call);
  if (!result) follow(call, serial, wanted, stream);
  if (result != CUDA_ERROR_OUT_OF_MEMORY) return result;

  *size = bytes;
  result = hook_forward_once(call);
  if (!result)
    report_unchecked(GAP_IN_KERNELS, "accesses to some blocks", "there was no room for their padding");
  return result;
}

// The padding is one more row, as the driver never makes a row shorter than the padding has to be.
uint32_t hook_allocate_pitched(struct checked_call *call) {
  uint64_t width = call->arguments[2];
  uint64_t *height = &call->arguments[3];
  uint64_t rows = *height;
  if (!width || !rows || rows >= MOST_BYTES) return hook_forward(call);
  uint64_t serial = context_to_follow_in(0);
  if (!serial) return hook_forward(call);

  *height = rows + 1;
  uint32_t result = hook_forward(call);
  *height = rows;
  if (result) return hook_forward_once(call);
  uint64_t pitch = *(uint64_t *)call->arguments[1];
  if (pitch < LEAST_PADDING) return 0;
  struct allocation wanted = {
      .kind = ALLOCATION_DEVICE,
      .bytes = pitch * rows,
      .padded_bytes = pitch * (rows + 1),
      .is_use_judged = true, // the gaps between its rows would make it look unused
  };
  follow(call, serial, wanted, 0);
  return 0;
}

struct allocation *allocation_to_free(const struct checked_call *call) {
  uint64_t address = call->arguments[0];
  struct allocation *allocation = allocations_at(address);
  if (!allocation || allocation->start != address) return NULL;
  bool frees_pinned = call->api->type == TYPE_PINNED_BLOCK;
  bool is_pinned = allocation->kind == ALLOCATION_PINNED;
  return frees_pinned == is_pinned ? allocation : NULL;
}

static uint32_t give_lock_and_forward(struct checked_call *call) {
  lock_give();
  return hook_forward(call);
}

// The driver would refuse to free it again, if it had been given it.
static uint32_t give_lock_and_refuse(void) {
  lock_give();
  return CUDA_ERROR_INVALID_VALUE;
}

// Whatever the outcome, the allocation is no longer followed: its address may be someone else's at once.
static uint32_t free_without_quarantine(struct checked_call *call, struct allocation *allocation) {
  allocations_forget(allocation);
  return give_lock_and_forward(call);
}

// The driver's free waits for the device, and so must we. That cannot be done while a stream is captured.
uint32_t hook_free(struct checked_call *call) {
  lock_take();
  struct allocation *allocation = allocation_to_free(call);
  if (!allocation) return give_lock_and_forward(call);
  if (!allocation_is_programs(allocation)) return give_lock_and_refuse();
  if (streams_captures_under_way) return free_without_quarantine(call, allocation);

  uint64_t users = allocation_is_seen_by_host(allocation) ? EVERY_CONTEXT : allocation->context->handle;
  uint32_t result = waits_for_contexts(users);
  allocation = allocation_to_free(call); // the lock was given up meanwhile
  if (!result && allocation && !allocation->is_freed) quarantine_add(allocation, 0);
  lock_give();
  return result;
}

uint32_t hook_free_ordered(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  struct allocation *allocation = allocation_to_free(call);
  if (!allocation) return give_lock_and_forward(call);
  if (!allocation_is_programs(allocation)) return give_lock_and_refuse();
  // These two are left to the driver, and the allocation stays in the shadow as it is.
  if (allocation->kind == ALLOCATION_MANAGED || stream_is_capturing(stream))
    return give_lock_and_forward(call);
  if (allocation->context != contexts_find_current()) return free_without_quarantine(call, allocation);
  quarantine_add(allocation, stream);
  lock_give();
  return 0;
}

// Corrects the driver's answer to a query about an address. `size` may be NULL. False if the address lies in
// padding or in the quarantine, where the program must find no allocation.
static bool hide_padding(uint64_t address, uint64_t *size) {
  lock_take_even_if_stopped();
  const struct allocation *allocation = allocations_at(address);
  if (allocation && size) *size = allocation->bytes;
  bool is_visible = !allocation || allocations_live_at(address);
  lock_give();
  return is_visible;
}

uint32_t hook_address_range(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint64_t *size = (uint64_t *)call->arguments[1];
  return hide_padding(call->arguments[2], size) ? 0 : CUDA_ERROR_NOT_FOUND;
}

uint32_t hook_pointer_attribute(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint64_t *size = NULL;
  if ((int)call->arguments[1] == ABI_POINTER_RANGE_SIZE) size = (uint64_t *)call->arguments[0];
  return hide_padding(call->arguments[2], size) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

// This call succeeds for any address.
uint32_t hook_pointer_attributes(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint32_t count = (uint32_t)call->arguments[0];
  const int *attributes = (const int *)call->arguments[1];
  uint64_t **values = (uint64_t **)call->arguments[2];
  for (uint32_t i = 0; i < count; i++)
    if (attributes[i] == ABI_POINTER_RANGE_SIZE) hide_padding(call->arguments[3], values[i]);
  return 0;
}
