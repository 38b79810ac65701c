// Turns a kernel's checks on before it runs, and allows for the kernels that have none.
#include "inject/kernels/host/arguments.h"
#include "inject/kernels/host/blocks.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/places.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/writes.h"

#include <stdlib.h>
#include <string.h>

// We do not follow which graph holds which kernel, so what is true of one graph is taken to be true of all.
static bool graphs_have_unchecked, graphs_write_unseen;

struct launch {
  uint64_t function, stream; // a node of a graph has no stream
  struct shape shape;
  void *const *arguments;
};

static struct shape shape_of(const uint32_t grid_then_block[6]) {
  return (struct shape){grid_then_block[3] * grid_then_block[4] * grid_then_block[5], grid_then_block[0]};
}

// A broken guard is blamed on the last unchecked launch that was given a pointer into its block.
static void note_handed_blocks(struct context *context, struct launch launch, uint64_t place) {
  size_t count = 0;
  const size_t *sizes = launch.arguments ? kernels_parameters(launch.function, &count) : NULL;
  for (size_t i = 0; i < count; i++)
    for (size_t at = 0; launch.arguments[i] && at + sizeof(uint64_t) <= sizes[i]; at += sizeof(uint64_t)) {
      uint64_t word;
      memcpy(&word, (const char *)launch.arguments[i] + at, sizeof word);
      struct block *block = word >= NULL_PAGE_BYTES ? blocks_at(word) : NULL;
      if (!block || block->context != context || block->is_freed) continue;
      if (!block->is_handed) *LIST_ADD(context->handed) = block->start;
      block->is_handed = true;
      block->handed_at = place;
    }
}

static void allow_for_unseen_writes(struct context *context, uint64_t stream) {
  context->unchecked_launches++;
  writes_mark_everything(context, stream);
}

static struct place *prepare(const struct checked_call *call, struct context *context, struct launch launch) {
  struct kernel *kernel = kernels_prepare(launch.function, context);
  struct place *place = places_of(call, kernel);
  bool runs_now = launch.stream && !stream_is_capturing(launch.stream);
  if (!runs_now) {
    place->is_in_graph = true;
    graphs_have_unchecked |= !kernel->is_checked;
    graphs_write_unseen |= kernel->writes_unseen;
  } else if (context && kernel->writes_unseen) {
    allow_for_unseen_writes(context, launch.stream);
  }
  if (!context) return place;
  if (runs_now && kernel->is_checked) arguments_prepare(context, launch.stream, kernel, launch.arguments);
  if (kernel->may_recurse) context_deepen_stack(context);
  if (kernel->writes_unseen) note_handed_blocks(context, launch, place->number);
  places_note_launch(place, context, launch.shape);
  return place;
}

// Gives up the lock. The context may be NULL.
static uint32_t forward_launch(struct checked_call *call, struct context *context, uint64_t stream,
                               bool is_checked) {
  uint64_t serial = context ? context->serial : 0;
  if (context) waits_begin_launch(context, stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take();
  waits_end_launch(serial);
  lock_give();
  if (!result && is_checked) recorder->record_place(call, &(struct event){.call_site.checked_launches = 1});
  return result;
}

static uint32_t launch_kernel(struct checked_call *call, struct launch launch) {
  lock_take();
  struct context *context = contexts_current();
  // Without a context it fails, and cudart then makes one and launches again.
  bool is_checked = launch.function && context && prepare(call, context, launch)->kernel->is_checked;
  return forward_launch(call, context, launch.stream, is_checked);
}

uint32_t hook_launch(struct checked_call *call) {
  uint32_t sizes[6];
  for (size_t i = 0; i < COUNT_OF(sizes); i++) sizes[i] = (uint32_t)call->arguments[1 + i];
  return launch_kernel(call, (struct launch){call->arguments[0], hook_stream(call), shape_of(sizes),
                                             (void *)HOOK_OPERAND(call, parameters)});
}

uint32_t hook_launch_ex(struct checked_call *call) {
  const struct abi_launch *launch = (const void *)call->arguments[0];
  if (!launch) return hook_forward(call);
  return launch_kernel(call, (struct launch){call->arguments[1], hook_explicit_stream(call, launch->stream),
                                             shape_of(launch->grid_then_block), (void *)call->arguments[2]});
}

uint32_t hook_launch_legacy(struct checked_call *call) {
  return launch_kernel(call, (struct launch){.function = call->arguments[0], .stream = hook_stream(call)});
}

uint32_t hook_launch_graph(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  lock_take();
  struct context *context = contexts_current();
  if (context && graphs_write_unseen) allow_for_unseen_writes(context, stream);
  if (context && !stream_is_capturing(stream)) arguments_prepare_graph(context, stream);
  return forward_launch(call, context, stream, context && !graphs_have_unchecked);
}

static void prepare_node(const struct checked_call *call, const struct abi_kernel_node *node,
                         bool may_name_kernel) {
  uint64_t function = node->function || !may_name_kernel ? node->function : node->kernel;
  if (function)
    prepare(call, contexts_current(),
            (struct launch){function, 0, shape_of(node->grid_then_block), node->arguments});
}

uint32_t hook_kernel_node(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  const struct abi_kernel_node *node = (const void *)HOOK_OPERAND(call, description);
  if (result || !node) return result;
  lock_take();
  prepare_node(call, node, api_has(call->api, CALL_MAY_NAME_KERNEL));
  lock_give();
  return result;
}

uint32_t hook_any_node(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  const struct abi_node *node = (const void *)HOOK_OPERAND(call, description);
  if (result || !node) return result;
  lock_take();
  if (node->type == ABI_NODE_KERNEL) prepare_node(call, &node->kernel, true);
  if (node->type == ABI_NODE_COPY) writes_mark_copy(&node->copy.copy);
  if (node->type == ABI_NODE_FILL) writes_mark_fill(&node->fill);
  graphs_write_unseen |= node->type == ABI_NODE_MEMORY_OPERATIONS;
  lock_give();
  return result;
}
