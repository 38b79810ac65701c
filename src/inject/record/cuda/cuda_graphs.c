// Graphs, and the allocations inside them. Adding an allocation or a free to a graph, directly or by capture,
// only plans it: it happens at each launch.
#include "inject/record/core/generic.h"
#include "inject/record/core/handlers.h"
#include "inject/record/cuda/captures.h"
#include "inject/record/cuda/cuda_driver.h"
#include "runtimes/cuda/cuda_abi.h"

// Records that each launch of the graph will allocate or free this memory.
static void record_plan(struct call *call, enum record_type type, uint64_t graph, uint64_t handle,
                        uint64_t bytes) {
  struct event event = {
      .plan = {.address = handle, .bytes = bytes, .context = cuda_current_context(call), .graph = graph}};
  call_record(call, type, &event);
}

uint64_t on_ordered_allocation(struct call *call) {
  uint64_t result = call_real(call);
  uint64_t bytes = CALL_OPERAND(call, bytes);
  if (call_failed(call, result, bytes)) return result;
  uint64_t graph = captures_ask_graph(call, CALL_OPERAND(call, stream));
  if (CALL_OPERAND(call, handle)) streams_enqueue(call, streams_use(call), OPERATION_ACQUIRE, 0);
  if (graph)
    record_plan(call, EVENT_PLAN_ACQUIRE, graph, CALL_OPERAND(call, handle), bytes);
  else
    generic_record_acquisition(call, bytes);
  return result;
}

uint64_t on_ordered_free(struct call *call) {
  uint64_t graph = captures_ask_graph(call, CALL_OPERAND(call, stream));
  if (!graph) {
    streams_enqueue(call, streams_use(call), OPERATION_RELEASE, 0);
    return on_release(call);
  }
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0)) return result;
  streams_enqueue(call, streams_use(call), OPERATION_RELEASE, 0);
  record_plan(call, EVENT_PLAN_RELEASE, graph, CALL_OPERAND(call, handle), 0);
  return result;
}

// A capture into an existing graph hands that graph back at its end, and the caller gains nothing to destroy.
uint64_t on_capture_begin(struct call *call) {
  captures_expect();
  uint64_t result = call_real(call);
  uint64_t graph = CALL_OPERAND(call, graph);
  if (call_failed(call, result, 0)) return result;
  if (graph) call_record(call, EVENT_BORROW, &(struct event){.borrow.graph = graph});
  captures_begin(call);
  return result;
}

// Records that the graph `to` takes on the planned allocations and frees of `from`.
static void copy_plan(struct call *call, uint64_t to, uint64_t from, bool takes_ownership) {
  call_record(
      call, EVENT_PLAN_COPY,
      &(struct event){.plan_copy = {.graph = to, .takes_ownership = takes_ownership, .source = from}});
}

// A clone of a graph, or an executable graph, allocates and frees what the original does.
uint64_t on_graph_derived(struct call *call) {
  uint64_t result = on_acquire(call);
  if (!call_status(call, result))
    copy_plan(call, CALL_OPERAND(call, handle), CALL_OPERAND(call, graph), false);
  return result;
}

uint64_t on_graph_update(struct call *call) {
  uint64_t result = on_probe(call); // programs try an update, and instantiate afresh if it is refused
  if (!call_status(call, result))
    copy_plan(call, CALL_OPERAND(call, handle), CALL_OPERAND(call, graph), false);
  return result;
}

uint64_t on_allocation_node(struct call *call) {
  uint64_t result = call_real(call);
  const struct abi_allocation_node *node = CALL_POINTER(call, description);
  if (!call_failed(call, result, 0))
    record_plan(call, EVENT_PLAN_ACQUIRE, CALL_OPERAND(call, graph), node->address, node->bytes);
  return result;
}

uint64_t on_free_node(struct call *call) {
  uint64_t result = call_real(call);
  if (!call_failed(call, result, 0))
    record_plan(call, EVENT_PLAN_RELEASE, CALL_OPERAND(call, graph), CALL_OPERAND(call, handle), 0);
  return result;
}

static bool orders_with_outside(int node_type) {
  switch (node_type) {
  case ABI_NODE_HOST:
  case ABI_NODE_EVENT_WAIT:
  case ABI_NODE_EVENT_RECORD:
  case ABI_NODE_SEMAPHORE_SIGNAL:
  case ABI_NODE_SEMAPHORE_WAIT:
  case ABI_NODE_MEMORY_OPERATIONS: return true;
  default: return false;
  }
}

uint64_t on_any_node(struct call *call) {
  uint64_t result = call_real(call);
  uint64_t graph = CALL_OPERAND(call, graph);
  const struct abi_node *node = CALL_POINTER(call, description);
  if (call_failed(call, result, 0)) return result;
  if (orders_with_outside(node->type)) captures_note_outside_order();
  if (node->type == ABI_NODE_ALLOCATION)
    record_plan(call, EVENT_PLAN_ACQUIRE, graph, node->allocation.address, node->allocation.bytes);
  if (node->type == ABI_NODE_FREE) record_plan(call, EVENT_PLAN_RELEASE, graph, node->freed, 0);
  if (node->type == ABI_NODE_CHILD_GRAPH && node->child.ownership == ABI_CHILD_GRAPH_MOVED)
    copy_plan(call, graph, node->child.graph, true);
  return result;
}

// A user object may be created with several references. The acquisition accounts for the first.
uint64_t on_user_object(struct call *call) {
  uint64_t result = on_acquire(call);
  uint64_t references = CALL_OPERAND(call, references);
  if (call_status(call, result) || references <= 1) return result;
  struct event event = {.retain = {.handle = CALL_OPERAND(call, handle), .references = references - 1}};
  call_record(call, EVENT_RETAIN, &event);
  return result;
}

// References that are moved to a graph are no longer the program's to release.
uint64_t on_user_object_handover(struct call *call) {
  if (CALL_OPERAND(call, flags) & ABI_USER_OBJECT_MOVED) return on_release(call);
  return on_call(call);
}
