#include "inject/kernels/host/device_stacks.h"

#include "inject/kernels/host/recorder.h"

#include <sys/param.h>
#include <unistd.h>

// The sites of the calls that led to a slot's fault, from the innermost.
struct caller_list {
  _Atomic uint32_t count;
  uint32_t sites[MOST_CALLERS];
};
_Static_assert(sizeof(struct caller_list) == CALLERS_BYTES, "it is laid out as kernels write it");

struct device_stack {
  const struct checked_unit *unit;
  uint32_t location;
  uint64_t address;
  uint64_t frame_count;
  // The rest is for a stack that may still grow.
  uint64_t context_serial;
  size_t slot;
  uint32_t callers_read;
};

static LIST(struct device_stack) growing;

// A caller may be in another unit than the fault.
static void add_frames(struct device_stack *stack, struct checked_site site) {
  const struct manifest *manifest = &site.unit->manifest;
  for (uint32_t number = site.site->location; number;) {
    const struct manifest_location *location = &manifest->locations.items[number - 1];
    struct symbol_description symbol = {
        .offset = stack->address,
        .index = stack->frame_count++,
        .line = location->line,
        .module_path = stack->unit->file,
        .build_id = stack->unit->id.text,
        .name = manifest_text(manifest, location->function),
        .file = manifest_text(manifest, location->file),
    };
    recorder->describe(DESCRIPTION(&symbol));
    number = location->caller;
  }
}

// The analysis shares a module's addresses between processes, so the process's id is a part of each. They lie
// above the numbers of locations, and below the 2^44 bytes that a summary gives each module.
static uint64_t new_address(void) {
  enum { COUNT_BITS = 21, PID_BITS = 22 };
  static uint32_t count;
  uint64_t process = UINT64_C(1) << PID_BITS | (uint64_t)getpid();
  return process << COUNT_BITS | ++count % (1 << COUNT_BITS);
}

// Faults at one location make one finding, so they share the callers of the first.
static const struct device_stack *growing_at(const struct context *context, struct checked_site site) {
  LIST_EACH (stack, growing) {
    bool is_same_place = stack->unit == site.unit && stack->location == site.site->location;
    if (is_same_place && stack->location && stack->context_serial == context->serial) return stack;
  }
  return NULL;
}

uint64_t device_stacks_record(const struct context *context, const struct log_entry *entry,
                              struct checked_site site) {
  uint32_t location = site.site->location;
  struct device_stack stack = {.unit = site.unit, .location = location, .address = location};
  size_t slot = ((uintptr_t)entry - (uintptr_t)context->shadow.log->faults) / sizeof *entry;
  // In machine code, a function of the compiler's own, such as that for an atomic, has no lines but its
  // callers'.
  bool may_have_callers = site.unit->manifest.locations.count && !site.site->kernel && slot < SLOT_COUNT;
  if (!may_have_callers) {
    add_frames(&stack, site);
    return stack.address;
  }
  const struct device_stack *known = growing_at(context, site);
  if (known) return known->address;
  stack.address = new_address();
  stack.context_serial = context->serial;
  stack.slot = slot;
  add_frames(&stack, site);
  *LIST_ADD(growing) = stack;
  device_stacks_collect(context);
  return stack.address;
}

void device_stacks_collect(const struct context *context) {
  const struct caller_list *lists = (const void *)((const char *)context->shadow.log + LOG_CALLERS);
  LIST_EACH (stack, growing) {
    if (stack->context_serial != context->serial) continue;
    const struct caller_list *callers = &lists[stack->slot];
    uint32_t count = callers->count;
    for (; stack->callers_read < MIN(count, MOST_CALLERS); stack->callers_read++) {
      struct checked_site caller = images_find_site(callers->sites[stack->callers_read]);
      if (caller.site) add_frames(stack, caller);
    }
  }
}

void device_stacks_forget(const struct context *context) {
  size_t kept = 0;
  LIST_EACH (stack, growing)
    if (stack->context_serial != context->serial) growing.items[kept++] = *stack;
  growing.count = kept;
}
