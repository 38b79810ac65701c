#include "inject/record/cuda/captures.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/order.h"
#include "inject/record/loader/binding.h"

enum { MOST_CAPTURED_STREAMS = 1024 };

// The streams that are being captured. A slot is taken by setting its handle.
static struct captured {
  _Atomic uint64_t handle;
  _Atomic(struct stream *) stream;
  _Atomic bool is_edited; // its graph has more in it, or other edges, than the capture shows
} captured[MOST_CAPTURED_STREAMS];
static _Atomic uint32_t slots_used, captured_count;

static _Atomic bool has_begun;          // until then, the driver need not be asked
static _Atomic bool has_unedited_graph; // the model may hold a capture that an edit would outdate
static _Atomic bool has_outside_order;

uint64_t captures_ask_graph(const struct call *call, uint64_t handle) {
  static _Atomic(void *) cache;
  if (!atomic_load_explicit(&has_begun, memory_order_relaxed)) return 0;
  handle = streams_explicit_handle(call->api, handle);
  if (handle == ABI_STREAM_LEGACY) return 0; // it cannot be captured
  int (*get_info)(uint64_t, int *, uint64_t *, uint64_t *, void *, void *) =
      binding_sibling(call->real, &cache, "cuStreamGetCaptureInfo_v2");
  int status = 0;
  uint64_t id;
  uint64_t graph = 0;
  if (!get_info || get_info(handle, &status, &id, &graph, NULL, NULL)) return 0;
  return status == ABI_CAPTURE_ACTIVE ? graph : 0;
}

static void record(struct call *call, uint32_t stream, uint64_t graph, enum capture_step step) {
  order_record(call, EVENT_CAPTURE,
               (struct event){.capture = {.stream = stream, .graph = graph, .step = step}});
}

// A stream that finds no slot stays captured in the model, so its later work goes unchecked.
static void remember(struct stream *stream, uint64_t handle, bool is_edited) {
  for (uint32_t index = 0; index < MOST_CAPTURED_STREAMS; index++) {
    uint64_t none = 0;
    if (!atomic_compare_exchange_strong(&captured[index].handle, &none, handle)) continue;
    captured[index].is_edited = is_edited;
    captured[index].stream = stream;
    captured_count++;
    for (uint32_t used = slots_used; used <= index;)
      if (atomic_compare_exchange_weak(&slots_used, &used, index + 1)) break;
    return;
  }
}

static void join(struct call *call, struct stream *stream, bool is_edited) {
  uint64_t handle = streams_explicit_handle(call->api, CALL_OPERAND(call, stream));
  uint64_t graph = captures_ask_graph(call, handle);
  if (!graph || stream->graph == graph) return;
  stream->graph = graph;
  remember(stream, handle, is_edited);
  record(call, stream->number, graph, CAPTURE_BEGINS);
  streams_begin_turn();
}

void captures_expect(void) { has_begun = true; }

void captures_begin(struct call *call) {
  struct stream *stream = streams_find(call, CALL_OPERAND(call, stream));
  if (stream) join(call, stream, CALL_HAS_OPERAND(call, graph));
}

void captures_notice_join(struct call *call, struct stream *stream) {
  if (captured_count && !stream->graph) join(call, stream, false);
}

// Ends the capture in all the streams that had joined it.
static void end(struct call *call, uint64_t graph, bool has_failed) {
  bool is_outdated = has_failed;
  for (struct captured *slot = captured; slot < captured + slots_used; slot++) {
    struct stream *stream = slot->stream;
    if (!stream || stream->graph != graph) continue;
    if (stream->number) record(call, stream->number, graph, CAPTURE_ENDS);
    is_outdated |= slot->is_edited;
    stream->graph = 0;
    slot->stream = NULL;
    slot->handle = 0;
    captured_count--;
  }
  if (is_outdated) record(call, 0, graph, CAPTURE_IS_OUTDATED);
  has_unedited_graph = true;
  streams_begin_turn();
}

// A capture that fails is over too, unless the call was made in the wrong stream or thread.
uint64_t on_capture_end(struct call *call) {
  uint64_t result = on_acquire(call);
  struct stream *stream = streams_find(call, CALL_OPERAND(call, stream));
  bool has_failed = call_status(call, result);
  if (!stream || !stream->graph) return result;
  if (!has_failed || !captures_ask_graph(call, CALL_OPERAND(call, stream)))
    end(call, stream->graph, has_failed);
  return result;
}

// A node's handle does not say which graph it is in, so an edit outdates them all.
uint64_t on_graph_edit(struct call *call) {
  uint64_t result = on_call(call);
  if (call_status(call, result)) return result;
  for (struct captured *slot = captured; slot < captured + slots_used; slot++) slot->is_edited = true;
  if (atomic_exchange(&has_unedited_graph, false)) record(call, 0, 0, CAPTURE_IS_OUTDATED);
  return result;
}

uint64_t on_ordering_node(struct call *call) {
  captures_note_outside_order();
  return on_call(call);
}

void captures_note_outside_order(void) { has_outside_order = true; }
bool captures_have_outside_order(void) { return has_outside_order; }
