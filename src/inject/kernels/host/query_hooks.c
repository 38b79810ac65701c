// Hides the padding, the quarantine and the shadow from the program's questions about memory.
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/spills.h"

// Where the call has put its answer. NULL if the program did not ask for it.
static uint64_t *answer_of(struct checked_call *call) { return (uint64_t *)*HOOK_ARGUMENT(call, answer); }

// The range that the program asked for, of the allocation that holds the address in its bytes or its padding.
// False if the address is in no allocation that we have changed.
static bool find_asked_range(uint64_t address, struct range *range) {
  const struct allocation *allocation = allocations_at(address);
  if (allocation && allocation->kind == ALLOCATION_RESERVED) return false;
  if (!allocation) {
    *range = padding_import_at(address);
    return !range_is_empty(*range);
  }
  *range = allocation->is_freed ? (struct range){0} : allocation_range(allocation);
  return true;
}

// Corrects the driver's answer to a query about an address. `size` may be NULL. False if the address lies in
// padding or in the quarantine, where the program must find no allocation.
static bool hide_padding(uint64_t address, uint64_t *size) {
  struct range range;
  lock_take_even_if_stopped();
  bool is_changed = find_asked_range(address, &range);
  lock_give();
  if (!is_changed) return true;
  if (size) *size = range_bytes(range);
  return address < range.end;
}

static uint64_t start_of_spill(uint64_t address) {
  lock_take_even_if_stopped();
  uint64_t start = spills_start_of(address);
  lock_give();
  return start;
}

// The driver takes the two parts of a spill for two allocations.
static void join_spill(uint64_t address, uint64_t *start) {
  uint64_t spills_start = start_of_spill(address);
  if (start && spills_start) *start = spills_start;
}

// A library that took a part of a spill for the host's memory would try to read it there.
static void hide_hosts_part(uint64_t address, int *memory_type) {
  if (memory_type && start_of_spill(address)) *memory_type = ABI_MEMORY_DEVICE;
}

uint32_t hook_address_range(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  join_spill(HOOK_OPERAND(call, from), (uint64_t *)call->arguments[0]);
  return hide_padding(HOOK_OPERAND(call, from), answer_of(call)) ? 0 : CUDA_ERROR_NOT_FOUND;
}

uint32_t hook_pointer_attribute(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  if (HOOK_OPERAND(call, flags) == ABI_POINTER_MEMORY_TYPE)
    hide_hosts_part(HOOK_OPERAND(call, from), (int *)answer_of(call));
  uint64_t *size = HOOK_OPERAND(call, flags) == ABI_POINTER_RANGE_SIZE ? answer_of(call) : NULL;
  return hide_padding(HOOK_OPERAND(call, from), size) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

// This call succeeds for any address.
uint32_t hook_pointer_attributes(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  const int *attributes = (const int *)HOOK_OPERAND(call, description);
  uint64_t **values = (uint64_t **)answer_of(call);
  if (!attributes || !values) return 0;
  for (uint64_t i = 0; i < HOOK_OPERAND(call, count); i++) {
    if (attributes[i] == ABI_POINTER_RANGE_SIZE) hide_padding(HOOK_OPERAND(call, from), values[i]);
    if (attributes[i] == ABI_POINTER_MEMORY_TYPE) hide_hosts_part(HOOK_OPERAND(call, from), (int *)values[i]);
  }
  return 0;
}

// The context is set up first, since the memory that this takes is never given back.
uint32_t hook_free_memory(struct checked_call *call) {
  lock_take();
  contexts_current();
  lock_give();
  uint32_t result = hook_forward(call);
  uint64_t *free_bytes = answer_of(call);
  if (result || !free_bytes) return result;
  lock_take();
  const struct context *context = contexts_find_current();
  if (context) *free_bytes = memory_pressure_obtainable(context, *free_bytes);
  lock_give();
  return 0;
}

uint32_t hook_import(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  padding_note_import(HOOK_OPERAND(call, handle));
  lock_give();
  return 0;
}
