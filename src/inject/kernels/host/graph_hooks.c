// Pads what graphs allocate, and follows the graphs that hold those allocations.
#include "inject/kernels/host/graph_hooks.h"

#include "base/table.h"
#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/streams.h"

// By an allocation's address and padded size: the size that the program asked for.
static struct table asked_sizes;

static void **asked_size_of(uint64_t address, uint64_t padded_bytes) {
  uint64_t key[] = {address, padded_bytes};
  return table_slot(&asked_sizes, key, sizeof key);
}

// Makes a call that plans an allocation of `*bytes`, and puts its address in `*address`. The size may lie in
// the program's own structure, so it is put back.
static uint32_t plan_allocation(struct checked_call *call, uint64_t graph, uint64_t *bytes,
                                const uint64_t *address) {
  struct allocation wanted = {.bytes = *bytes, .padded_bytes = *bytes};
  uint64_t serial = 0;
  lock_take();
  struct context *context = contexts_current();
  if (context && graph && shadow_keeps_up(&context->shadow, false) && wanted.bytes &&
      wanted.bytes < MOST_ALLOCATION_BYTES) {
    serial = context->serial;
    wanted.padded_bytes = padding_choose_size(context, ALLOCATION_STREAM_ORDERED, wanted.bytes);
  }
  lock_give();

  *bytes = wanted.padded_bytes;
  uint32_t result = hook_forward_once(call);
  *bytes = wanted.bytes;
  if (result) return result;
  lock_take();
  wanted.context = contexts_find_serial(serial);
  wanted.start = *address;
  *asked_size_of(wanted.start, wanted.padded_bytes) = (void *)wanted.bytes;
  if (wanted.context) graph_blocks_add(call, graph, wanted);
  lock_give();
  return 0;
}

static uint32_t plan_free(struct checked_call *call, uint64_t graph, uint64_t start) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  graph_blocks_note_free(call, graph, start);
  lock_give();
  return 0;
}

// The graph into which the call's stream is being captured, or 0.
static uint64_t capturing_graph(const struct checked_call *call) {
  if (call->api->operands.stream.form == FORM_NONE) return 0;
  lock_take();
  uint64_t graph = stream_capturing_graph(hook_stream(call));
  lock_give();
  return graph;
}

uint32_t graph_hooks_allocate_in_capture(struct checked_call *call) {
  const uint64_t *address = (const uint64_t *)*HOOK_ARGUMENT(call, handle);
  return plan_allocation(call, capturing_graph(call), HOOK_ARGUMENT(call, bytes), address);
}

uint32_t graph_hooks_free(struct checked_call *call) {
  return plan_free(call, capturing_graph(call), HOOK_OPERAND(call, handle));
}

uint32_t hook_allocation_node(struct checked_call *call) {
  struct abi_allocation_node *node = (void *)HOOK_OPERAND(call, description);
  if (!node) return hook_forward(call);
  return plan_allocation(call, HOOK_OPERAND(call, graph), &node->bytes, &node->address);
}

uint32_t hook_read_allocation_node(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  struct abi_allocation_node *node = (void *)HOOK_OPERAND(call, description);
  if (result || !node) return result;
  lock_take();
  uint64_t asked = WORD(*asked_size_of(node->address, node->bytes));
  lock_give();
  if (asked) node->bytes = asked;
  return 0;
}

uint32_t hook_free_node(struct checked_call *call) {
  return plan_free(call, HOOK_OPERAND(call, graph), HOOK_OPERAND(call, handle));
}

// A child that is moved into its parent is never destroyed by the program.
static uint32_t move_child(struct checked_call *call, uint64_t parent, uint64_t child) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  graph_blocks_share(child, parent);
  graph_blocks_let_go(child);
  lock_give();
  return 0;
}

uint32_t graph_hooks_add_node(struct checked_call *call, struct abi_node *node) {
  uint64_t graph = HOOK_OPERAND(call, graph);
  if (!graph) return hook_forward(call); // it changes a node, which these kinds do not allow
  if (node->type == ABI_NODE_ALLOCATION)
    return plan_allocation(call, graph, &node->allocation.bytes, &node->allocation.address);
  if (node->type == ABI_NODE_FREE) return plan_free(call, graph, node->freed);
  if (node->type == ABI_NODE_CHILD_GRAPH && node->child.ownership == ABI_CHILD_GRAPH_MOVED)
    return move_child(call, graph, node->child.graph);
  return hook_forward(call);
}

// An update replaces what the executable graph had.
uint32_t hook_graph_derived(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  lock_take();
  graph_blocks_let_go(HOOK_OPERAND(call, handle));
  graph_blocks_share(HOOK_OPERAND(call, graph), HOOK_OPERAND(call, handle));
  lock_give();
  return 0;
}

// This comes before the call, since another thread may be given the same handle right after it.
uint32_t hook_destroy_graph(struct checked_call *call) {
  lock_take();
  graph_blocks_let_go(HOOK_OPERAND(call, handle));
  lock_give();
  return hook_forward(call);
}
