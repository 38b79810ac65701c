// Pads what the program allocates, and holds back what it frees.
#include "inject/kernels/host/allocation_hooks.h"

#include "inject/kernels/host/graph_hooks.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/quarantine.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/spills.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/waits.h"

enum { MOST_SPACER_BYTES = 1 << 16 };
enum { USUAL_PITCH_STEP = 512 };

static uint64_t *address_given_by(const struct checked_call *call) {
  return (uint64_t *)call->arguments[call->api->operands.handle.value];
}

static enum allocation_kind kind_allocated_by(const struct checked_call *call) {
  switch (call->api->type) {
  case TYPE_POOL_BLOCK: return ALLOCATION_STREAM_ORDERED;
  case TYPE_MANAGED_BLOCK: return ALLOCATION_MANAGED;
  case TYPE_PINNED_BLOCK: return ALLOCATION_PINNED;
  default: return ALLOCATION_DEVICE;
  }
}

// The context that is to follow a new allocation, or NULL if none can.
static struct context *context_to_follow_in(uint64_t bytes) {
  struct context *context = contexts_current();
  if (!context || shadow_keeps_up(&context->shadow, bytes > MANY_BYTES)) return context;
  allocations_report_loss(context, LOSS_OF_TIME);
  return NULL;
}

// A small allocation that follows none of ours has no padding before it, to catch an access before its start.
// It then becomes a spacer, and the program gets the driver's next, which usually lies right after it.
static void add_spacer(const struct checked_call *call, struct allocation *wanted) {
  bool is_plain = hook_of(call) == hook_allocate && wanted->kind == ALLOCATION_DEVICE;
  if (!is_plain || wanted->padded_bytes > MOST_SPACER_BYTES || allocations_at(wanted->start - 1)) return;
  if (!allocation_is_padded(wanted)) return;
  if (!padding_is_affordable(wanted->context, ALLOCATION_DEVICE, 0, wanted->padded_bytes)) return;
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

// A pool may be of managed memory or of the host's, and only its allocations tell.
static bool is_in_hosts_pool(const struct allocation *allocation) {
  if (allocation->kind != ALLOCATION_STREAM_ORDERED) return false;
  int is_managed = 0;
  int type = 0;
  DRIVER(cuPointerGetAttribute, WORD(&is_managed), ABI_POINTER_IS_MANAGED, allocation->start);
  DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, allocation->start);
  return is_managed || type == ABI_MEMORY_HOST;
}

// The memory is then another device's, whose kernels do not mark their writes in this context's shadow.
static bool is_in_another_context(uint64_t stream, const struct context *context) {
  uint64_t handle;
  return stream && !DRIVER(cuStreamGetCtx, stream, WORD(&handle)) && handle != context->handle;
}

// For a call that has succeeded. Its context may have ended since it was looked up.
static void follow(const struct checked_call *call, uint64_t serial, struct allocation wanted,
                   uint64_t stream) {
  recovery_attempt()->has_unrecorded_padding = true;
  lock_take();
  wanted.context = contexts_find_serial(serial);
  wanted.start = *address_given_by(call);
  if (wanted.context && has_same_address_on_device(&wanted)) {
    wanted.is_in_hosts_pool = is_in_hosts_pool(&wanted);
    if (is_in_another_context(stream, wanted.context)) {
      wanted.shares_shadow = true;
      report_unchecked(GAP_IN_KERNELS, "accesses to some blocks",
                       "they were allocated in another context's stream");
    }
    if (spills_start_of(wanted.start)) wanted.shares_shadow = true; // the device has no room for more
    if (!allocation_is_padded(&wanted) && !wanted.pool)
      allocations_report_loss(wanted.context, LOSS_OF_PADDING);
    add_spacer(call, &wanted);
    struct allocation *added = allocations_add(wanted, stream);
    if (added) tensors_note_new_memory(added, allocation_range(added));
  }
  recovery_attempt()->has_unrecorded_padding = false;
  lock_give();
}

void allocation_undo(const struct checked_call *call) {
  uint64_t start = *address_given_by(call);
  if (spills_release(start)) return;
  switch (kind_allocated_by(call)) {
  case ALLOCATION_PINNED: DRIVER_WAITING(cuMemFreeHost, start); break;
  case ALLOCATION_STREAM_ORDERED: DRIVER(cuMemFreeAsync, start, hook_stream(call)); break;
  default: DRIVER_WAITING(cuMemFree_v2, start);
  }
}

static uint32_t give_lock_and_forward(struct checked_call *call) {
  lock_give();
  return hook_forward(call);
}

uint32_t hook_allocate(struct checked_call *call) {
  uint64_t *size = HOOK_ARGUMENT(call, bytes);
  if (!*size || *size >= MOST_ALLOCATION_BYTES) return hook_forward(call);
  struct allocation wanted = {.kind = kind_allocated_by(call), .bytes = *size};
  uint64_t stream = wanted.kind == ALLOCATION_STREAM_ORDERED ? hook_stream(call) : 0;
  bool needs_padding = tensors_plan_allocation(&wanted);

  lock_take();
  if (stream && stream_is_capturing(stream)) {
    lock_give();
    return graph_hooks_allocate_in_capture(call);
  }
  struct context *context = context_to_follow_in(wanted.bytes);
  if (!context) return give_lock_and_forward(call);
  if (stream) quarantine_make_room(context);
  uint64_t serial = context->serial;
  wanted.padded_bytes =
      needs_padding ? padding_choose_size(context, wanted.kind, wanted.bytes) : wanted.bytes;
  lock_give();

  *size = wanted.padded_bytes;
  uint32_t result = hook_forward(call);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && allocation_is_padded(&wanted)) {
    wanted.padded_bytes = wanted.bytes;
    *size = wanted.bytes;
    result = hook_forward(call);
  }
  if (!result) follow(call, serial, wanted, stream);
  return result;
}

// The padding is one more row, as the driver never makes a row shorter than the padding has to be.
uint32_t hook_allocate_pitched(struct checked_call *call) {
  uint64_t width = HOOK_OPERAND(call, width);
  uint64_t *height = HOOK_ARGUMENT(call, height);
  uint64_t rows = *height;
  if (!width || !rows || width >= MOST_ALLOCATION_BYTES / rows) return hook_forward(call);

  lock_take();
  const struct context *context = context_to_follow_in(width * rows);
  if (!context) return give_lock_and_forward(call);
  uint64_t serial = context->serial;
  uint64_t likely_pitch = round_up(width, USUAL_PITCH_STEP);
  if (padding_is_affordable(context, ALLOCATION_DEVICE, likely_pitch * rows, likely_pitch * (rows + 1)))
    *height = rows + 1;
  lock_give();

  uint32_t result = hook_forward(call);
  if (result && *height != rows) {
    *height = rows;
    result = hook_forward(call);
  }
  if (result) return result;
  uint64_t pitch = HOOK_OPERAND(call, pitch);
  if (pitch < LEAST_PADDING) return 0;
  struct allocation wanted = {
      .kind = ALLOCATION_DEVICE,
      .bytes = pitch * rows,
      .padded_bytes = pitch * *height,
      .is_use_judged = true, // the gaps between its rows would make it look unused
  };
  follow(call, serial, wanted, 0);
  return 0;
}

struct allocation *allocation_to_free(const struct checked_call *call) {
  uint64_t address = HOOK_OPERAND(call, handle);
  struct allocation *allocation = allocations_at(address);
  if (!allocation || allocation->start != address) return NULL;
  if (allocation->kind == ALLOCATION_IN_GRAPH || allocation->kind == ALLOCATION_RESERVED) return NULL;
  bool frees_pinned = call->api->type == TYPE_PINNED_BLOCK;
  bool is_pinned = allocation->kind == ALLOCATION_PINNED;
  return frees_pinned == is_pinned ? allocation : NULL;
}

// What is not followed may be another process's, or a graph's.
static uint32_t free_unfollowed(struct checked_call *call) {
  padding_forget_import(HOOK_OPERAND(call, handle));
  const struct allocation *allocation = allocations_at(HOOK_OPERAND(call, handle));
  if (!allocation || allocation->kind != ALLOCATION_IN_GRAPH) return give_lock_and_forward(call);
  lock_give();
  return graph_hooks_free(call);
}

uint32_t hook_close_import(struct checked_call *call) {
  lock_take();
  return free_unfollowed(call);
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
// It does not wait to free stream-ordered memory, whose users the program must have waited for.
uint32_t hook_free(struct checked_call *call) {
  lock_take();
  struct allocation *allocation = allocation_to_free(call);
  if (!allocation) return free_unfollowed(call);
  if (!allocation_is_programs(allocation)) return give_lock_and_refuse();
  if (streams_captures_under_way) return free_without_quarantine(call, allocation);

  uint64_t users = allocation_is_seen_by_host(allocation) ? EVERY_CONTEXT : allocation->context->handle;
  uint32_t result = allocation->kind == ALLOCATION_STREAM_ORDERED ? 0 : waits_for_contexts(users);
  allocation = allocation_to_free(call); // the lock was given up meanwhile
  if (result || !allocation || allocation->is_freed) {
    lock_give();
    return result;
  }
  // If another thread keeps launching, the quarantine never gets to give anything back.
  if (!context_is_idle(allocation->context) && quarantine_is_overfull(allocation->context))
    return free_without_quarantine(call, allocation);
  quarantine_add(allocation, 0);
  lock_give();
  return 0;
}

uint32_t hook_free_ordered(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  struct allocation *allocation = allocation_to_free(call);
  if (!allocation) return free_unfollowed(call);
  if (!allocation_is_programs(allocation)) return give_lock_and_refuse();
  // These two are left to the driver, and the allocation stays in the shadow as it is.
  if (allocation->kind == ALLOCATION_MANAGED || stream_is_capturing(stream))
    return give_lock_and_forward(call);
  if (allocation->context != contexts_find_current()) return free_without_quarantine(call, allocation);
  quarantine_add(allocation, stream);
  lock_give();
  return 0;
}
