#include "inject/kernels/host/flag_order.h"

#include "format/kernel_gaps.h"
#include "inject/kernels/host/allocations.h"

#include <string.h>

static uint32_t flag_uses_of_graphs;

// A plain store is enough to set a flag that the host polls.
static void look_for_pinned_memory(uint64_t pointer, bool may_be_whole, void *data) {
  (void)may_be_whole;
  const struct allocation *allocation = allocations_live_at(pointer);
  if (allocation && allocation->kind == ALLOCATION_PINNED) *(uint32_t *)data |= FLAG_MAY_SIGNAL;
}

// NVIDIA's libraries order their streams by calls. Any other kernel that was not read may wait for a flag.
static uint32_t flag_uses_of(const struct kernel *kernel, struct launch_arguments arguments) {
  const char *why_unchecked = kernel->image->why_unchecked;
  if (why_unchecked && !strcmp(why_unchecked, KERNEL_IS_NVIDIAS)) return 0;
  uint32_t uses = kernel->is_checked ? kernel->flag_uses : FLAG_MAY_WAIT;
  if (recorder->has_several_streams()) launch_words_visit(arguments, look_for_pinned_memory, &uses);
  return uses;
}

uint32_t flag_order_of_launch(const struct kernel *kernel, struct launch_arguments arguments) {
  return kernel ? flag_uses_of(kernel, arguments) : flag_uses_of_graphs;
}

void flag_order_note_graph_kernel(const struct kernel *kernel, struct launch_arguments arguments) {
  flag_uses_of_graphs |= flag_uses_of(kernel, arguments);
}
