// Pads what the program allocates, and holds back what it frees.
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/waits.h"

enum {
  SMALL_STEP = 512,
  LARGE_STEP = 1 << PAGE_SHIFT,
  LEAST_LARGE_BYTES = 1 << 20,
  MOST_SPACER_BYTES = 1 << 16
};
static const uint64_t MOST_BYTES = (uint64_t)1 << 48;

// The driver rounds up likewise. By asking for it all, we know that nothing else lies there.
static uint64_t padded_size(uint64_t bytes) {
  uint64_t step = bytes < LEAST_LARGE_BYTES ? SMALL_STEP : LARGE_STEP;
  return (bytes + LEAST_PADDING + step - 1) / step * step;
}

static struct context *context_for(uint64_t stream) {
  lock_take();
  struct context *context = stream && stream_is_capturing(stream) ? NULL : contexts_current();
  lock_give();
  return context;
}

// A small block that follows none of ours has nothing to catch an access before its start. It then becomes a
// spacer, and the block that the driver gives next usually lies right after it.
static struct block *follow(struct checked_call *call, struct block wanted, uint64_t stream) {
  uint64_t *address = (uint64_t *)call->arguments[0], second;
  struct block *spacer = NULL;
  wanted.start = *address;
  bool wants_spacer = hook_of(call) == hook_allocate && wanted.kind == BLOCK_DEVICE &&
                      wanted.padded_bytes <= MOST_SPACER_BYTES && !blocks_at(wanted.start - 1);
  if (wants_spacer && !DRIVER_WAITING(cuMemAlloc_v2, WORD(&second), wanted.padded_bytes)) {
    spacer = blocks_add(
        (struct block){wanted.context, BLOCK_DEVICE, wanted.start, .padded_bytes = wanted.padded_bytes}, 0);
    wanted.start = *address = second;
  }
  wanted.spacer = spacer;
  return blocks_add(wanted, stream);
}

// Whether the device sees it at the same address, as it does all but write-combined memory.
static bool is_unified(uint64_t address) {
  uint64_t on_device;
  return !DRIVER(cuMemHostGetDevicePointer_v2, WORD(&on_device), address, 0) && on_device == address;
}

static enum block_kind kind_allocated_by(const struct checked_call *call) {
  switch (call->api->type) {
  case TYPE_POOL_BLOCK: return BLOCK_POOL;
  case TYPE_MANAGED_BLOCK: return BLOCK_MANAGED;
  case TYPE_PINNED_BLOCK: return BLOCK_PINNED;
  default: return BLOCK_DEVICE;
  }
}

uint32_t hook_allocate(struct checked_call *call) {
  enum block_kind kind = kind_allocated_by(call);
  uint64_t bytes = call->arguments[1], stream = kind == BLOCK_POOL ? hook_stream(call) : 0;
  struct context *context = bytes && bytes < MOST_BYTES ? context_for(stream) : NULL;
  if (!context) return hook_forward(call);
  call->arguments[1] = padded_size(bytes);
  uint32_t result = hook_forward(call);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    call->arguments[1] = bytes;
    result = recorder->forward(call);
    if (!result)
      report_unchecked(GAP_IN_KERNELS, "accesses to some blocks", "there was no room for their padding");
    return result;
  }
  lock_take();
  if (!result && (kind != BLOCK_PINNED || is_unified(*(uint64_t *)call->arguments[0])))
    follow(call, (struct block){context, kind, .bytes = bytes, .padded_bytes = padded_size(bytes)}, stream);
  lock_give();
  return result;
}

// A row is never shorter than the padding. The gaps between rows would make any such block look unused.
uint32_t hook_allocate_pitched(struct checked_call *call) {
  uint64_t rows = call->arguments[3];
  struct context *context = rows && rows < MOST_BYTES && call->arguments[2] ? context_for(0) : NULL;
  if (!context) return hook_forward(call);
  call->arguments[3] = rows + 1;
  uint32_t result = hook_forward(call);
  uint64_t pitch = result ? 0 : *(uint64_t *)call->arguments[1];
  call->arguments[3] = rows;
  if (pitch < LEAST_PADDING) return result ? recorder->forward(call) : result;
  lock_take();
  follow(call, (struct block){context, BLOCK_DEVICE, 0, pitch * rows, pitch * (rows + 1), .is_judged = true},
         0);
  lock_give();
  return result;
}

// The block that this free is for, if it is ours and the right kind. The driver refuses any other.
static struct block *block_to_free(uint64_t address, bool is_pinned) {
  struct block *block = blocks_at(address);
  return block && block->start == address && (block->kind == BLOCK_PINNED) == is_pinned ? block : NULL;
}

// Whatever the outcome, the block is no longer followed: its address may be someone else's at once.
static uint32_t free_at_once(struct checked_call *call, struct block *block) {
  if (block) blocks_forget(block);
  lock_give();
  return hook_forward(call);
}

static uint32_t give_lock_with(uint32_t result) {
  lock_give();
  return result;
}

// A free waits for the device, and so must we. That cannot be done while a stream is being captured.
uint32_t hook_free(struct checked_call *call) {
  bool is_pinned = call->api->type == TYPE_PINNED_BLOCK;
  lock_take();
  struct block *block = block_to_free(call->arguments[0], is_pinned);
  if (block && (block->is_freed || !block->bytes)) return give_lock_with(CUDA_ERROR_INVALID_VALUE);
  if (!block || stream_captures) return free_at_once(call, block);
  uint32_t result = waits_for_contexts(block->kind >= BLOCK_MANAGED ? 0 : block->context->handle);
  block = block_to_free(call->arguments[0], is_pinned); // the lock was given up meanwhile
  if (!result && block && !block->is_freed) blocks_quarantine(block, 0);
  return give_lock_with(result);
}

uint32_t hook_free_ordered(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  struct block *block = block_to_free(call->arguments[0], false);
  if (block && (block->is_freed || !block->bytes)) return give_lock_with(CUDA_ERROR_INVALID_VALUE);
  if (!block || block->kind == BLOCK_MANAGED || stream_is_capturing(stream)) return free_at_once(call, NULL);
  if (block->context != contexts_find_current()) return free_at_once(call, block);
  blocks_quarantine(block, stream);
  return give_lock_with(0);
}

// The program must see its own size, and no block where it has none.
static uint32_t hide_padding(uint32_t result, uint64_t address, uint64_t *size) {
  if (result) return result;
  lock_take();
  const struct block *block = blocks_at(address);
  if (block && size) *size = block->bytes;
  return give_lock_with(
      block && (block->is_freed || address >= block_range(block).end) ? CUDA_ERROR_INVALID_VALUE : 0);
}

uint32_t hook_address_range(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  return !result && hide_padding(0, call->arguments[2], (uint64_t *)call->arguments[1]) ? CUDA_ERROR_NOT_FOUND
                                                                                        : result;
}

uint32_t hook_pointer_attribute(struct checked_call *call) {
  bool is_size = (int)call->arguments[1] == ABI_POINTER_RANGE_SIZE;
  return hide_padding(hook_forward(call), call->arguments[2],
                      is_size ? (uint64_t *)call->arguments[0] : NULL);
}

uint32_t hook_pointer_attributes(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  const int *attributes = (const int *)call->arguments[1];
  for (uint32_t i = 0; !result && i < (uint32_t)call->arguments[0]; i++)
    if (attributes[i] == ABI_POINTER_RANGE_SIZE)
      hide_padding(0, call->arguments[3], ((uint64_t **)call->arguments[2])[i]);
  return result;
}
