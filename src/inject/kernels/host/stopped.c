#include "inject/kernels/host/stopped.h"

#include "inject/kernels/host/allocation_hooks.h"
#include "inject/kernels/host/streams.h"

// Instrumented kernels divert the accesses that the shadow forbids. The shadow is no longer kept up, so it
// would soon forbid memory that the driver has given out again.
static void turn_checks_off(void) {
  static bool are_off;
  if (are_off) return;
  are_off = true;
  LIST_EACH (each, contexts) {
    const struct context *context = *each;
    if (!context->is_usable) continue;
    context_enter(context);
    pages_allow_everything(&context->shadow.pages);
    context_leave(context);
  }
}

// The quarantine's own list may be half changed, so this goes by the table of allocations.
bool stopped_give_up_memory(void) {
  turn_checks_off();
  struct context *context = contexts_find_current();
  if (!context || streams_captures_under_way) return false;
  if (DRIVER_WAITING(cuCtxSynchronize, )) return false;

  bool has_freed = context->shadow.pages.chunks.count > 0;
  pages_give_up_chunks(&context->shadow.pages);
  RANGEMAP_EACH (entry, &allocations) {
    struct allocation *allocation = entry.value;
    if (allocation->context != context || !allocation->is_freed) continue;
    allocation_free_in_driver(allocation);
    allocations_drop(allocation);
    has_freed = true;
  }
  shadow_wait(&context->shadow);
  return has_freed;
}

// An allocation is padded at its end only, so the driver can free it by the program's own pointer.
static uint32_t free_directly(struct checked_call *call) {
  lock_take_even_if_stopped();
  struct allocation *allocation = allocation_to_free(call);
  bool is_refused = allocation && !allocation_is_programs(allocation);
  if (allocation && !is_refused) allocations_drop(allocation);
  lock_give();
  return is_refused ? CUDA_ERROR_INVALID_VALUE : hook_forward(call);
}

// These hide the padding, or track the captures and contexts on which giving up memory depends.
static bool is_still_needed(hook_function *hook) {
  static hook_function *const needed[] = {
      hook_address_range,  hook_pointer_attribute, hook_pointer_attributes,
      hook_begin_capture,  hook_end_capture,       hook_destroy_context,
      hook_retain_primary, hook_release_primary,   hook_reset_primary,
  };
  for (size_t i = 0; i < COUNT_OF(needed); i++)
    if (needed[i] == hook) return true;
  return false;
}

uint32_t stopped_finish_call(struct checked_call *call, const struct attempt *attempt) {
  if (call->api->runtime != RUNTIME_CUDA)
    return attempt->has_result ? attempt->result : recorder->forward(call);

  lock_take_even_if_stopped();
  turn_checks_off();
  // Nothing could hide that padding, so the allocation is made again without it.
  if (attempt->has_unrecorded_padding) allocation_undo(call);
  lock_give();
  if (attempt->has_result && !attempt->has_unrecorded_padding) return attempt->result;

  hook_function *hook = hook_of(call);
  if (hook == hook_free || hook == hook_free_ordered) return free_directly(call);
  if (is_still_needed(hook)) return hook(call);
  return hook_forward(call);
}
