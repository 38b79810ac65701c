#include "inject/record/cuda/copy_order.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/order.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/memory_kinds.h"
#include "inject/record/cuda/pinned.h"
#include "inject/record/cuda/streams.h"
#include "inject/record/cuda/waits.h"
#include "inject/record/offload/host_memory.h"

static _Atomic bool has_synchronous_memory; // the program has asked that copies and fills always block

// An array has no address, and is on the device.
static enum memory_kind kind_of(const struct call *call, uint64_t address) {
  return address ? memory_kind_of(call, address) : MEMORY_DEVICE;
}

static bool is_on_host(enum memory_kind kind) { return kind == MEMORY_PINNED || kind == MEMORY_PAGEABLE; }

// Whether the work is done when the call returns. An upload from pageable memory has only been staged.
static bool blocks(const struct call *call, enum memory_kind to, enum memory_kind from) {
  if (to == MEMORY_PAGEABLE || (is_on_host(to) && is_on_host(from))) return true;
  if (CALL_HAS_OPERAND(call, stream)) return false;
  return has_synchronous_memory || to != MEMORY_DEVICE || from == MEMORY_PINNED || from == MEMORY_MANAGED;
}

static bool has_gaps(const struct copy_side *side) {
  if (side->rows > 1 && side->row_pitch != side->row_bytes) return true;
  return side->layers > 1 && side->layer_pitch != side->rows * side->row_bytes;
}

static void record_rows(uint64_t operation, enum access_mode mode, const struct copy_side *side) {
  if (!side->start || !side->row_bytes || !side->rows || !side->layers) return;
  order_add_access(&(struct access_description){.operation = operation,
                                                .mode = mode,
                                                .start = side->start,
                                                .row_bytes = side->row_bytes,
                                                .rows = side->rows,
                                                .row_pitch = side->row_pitch,
                                                .layers = side->layers,
                                                .layer_pitch = side->layer_pitch});
}

// The driver has finished with pageable memory when the call returns. But a graph uses it at each launch, so
// the model must then hear when it is freed.
static bool stream_accesses(const struct stream *stream, enum memory_kind kind, uint64_t start) {
  if (kind != MEMORY_PAGEABLE) return true;
  if (stream->graph) host_memory_watch(start);
  return stream->graph;
}

struct copy_order copy_order_begin(struct call *call, struct copy_side to, struct copy_side from) {
  struct stream *stream = call->api->runtime == RUNTIME_CUDA ? streams_use(call) : NULL;
  if (!stream) return (struct copy_order){0};
  enum memory_kind to_kind = kind_of(call, to.start);
  enum memory_kind from_kind = kind_of(call, from.start);
  bool writes = stream_accesses(stream, to_kind, to.start);
  bool reads = !from.is_read_at_once && stream_accesses(stream, from_kind, from.start);
  // An offload runtime's copies are checked as the directives that they serve (offload/queues.h).
  if ((call->flags & EVENT_FOR_OFFLOAD) && !(process_control()->options & RUN_KERNELS))
    writes = reads = false;
  struct copy_order order = {.blocks = !stream->graph && blocks(call, to_kind, from_kind)};
  if (writes && has_gaps(&to)) order.written_rows = to;
  if (reads && has_gaps(&from)) order.read_rows = from;

  if (to_kind == MEMORY_PINNED) pinned_note_device_write(to.start, copy_side_span(&to));
  if (from_kind == MEMORY_PINNED) pinned_before_upload(from.start, copy_side_span(&from));
  // A synchronous upload from pageable memory first waits for its stream.
  if (from_kind == MEMORY_PAGEABLE && !CALL_HAS_OPERAND(call, stream))
    waits_record(call, SYNC_STREAM, stream->number);

  unsigned flags = 0;
  if (!writes || has_gaps(&to)) flags |= ENQUEUE_SKIPS_DESTINATION;
  if (!reads || has_gaps(&from)) flags |= ENQUEUE_SKIPS_SOURCE;
  order.operation = streams_enqueue(call, stream, OPERATION_TRANSFER, flags);
  if (from_kind == MEMORY_PINNED && !from.is_read_at_once && !order.blocks && !stream->graph &&
      !has_gaps(&from))
    pinned_watch_upload(order.operation, stream->number, from.start, copy_side_span(&from));
  if (to_kind == MEMORY_PINNED && !order.blocks && !stream->graph && !has_gaps(&to)) order.download = to;
  order.stream = stream->number;
  return order;
}

void copy_order_end(struct call *call, const struct copy_order *order, uint64_t result) {
  if (call_status(call, result)) return;
  record_rows(order->operation, ACCESS_WRITES, &order->written_rows);
  record_rows(order->operation, ACCESS_READS, &order->read_rows);
  // The host may poll so small a download as a flag, and so learn how far the stream has got.
  if (order->download.start && copy_side_span(&order->download) <= sizeof(uint64_t))
    order_signal(call, order->stream, SYNC_UNKNOWN, 0);
  if (order->download.start)
    pinned_watch_download(call, order->operation, order->stream, order->download.start,
                          copy_side_span(&order->download));
  if (order->blocks) waits_record(call, SYNC_OPERATION, order->operation);
}

// CU_POINTER_ATTRIBUTE_SYNC_MEMOPS is the only attribute that can be set. A context has a flag like it.
uint64_t on_synchronous_memory(struct call *call) {
  if (!CALL_HAS_OPERAND(call, flags) || (CALL_OPERAND(call, flags) & ABI_CONTEXT_SYNC_MEMOPS))
    has_synchronous_memory = true;
  return on_call(call);
}
