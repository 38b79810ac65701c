#include "inject/kernels/host/streams.h"

#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/recovery.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/shadow/transfers.h"

#include <stdatomic.h>

unsigned streams_captures_under_way;

// A thread's id is used again, perhaps while its stream is still busy, so threads are numbered. No handle has
// the top bit.
uint64_t stream_identity(uint64_t stream) {
  static _Atomic uint64_t last_number = UINT64_C(1) << 63;
  static _Thread_local uint64_t threads_number;
  if (stream != ABI_STREAM_PER_THREAD) return stream;
  if (!threads_number) threads_number = ++last_number;
  return threads_number;
}

// The question fails for the legacy stream while another is captured, and work in it would fail likewise.
bool stream_is_capturing(uint64_t stream) {
  if (!streams_captures_under_way) return false;
  int status = 0;
  return DRIVER(cuStreamIsCapturing, stream, WORD(&status)) || status;
}

uint64_t stream_capturing_graph(uint64_t stream) {
  int status = 0;
  uint64_t id;
  uint64_t graph = 0;
  if (!streams_captures_under_way) return 0;
  if (DRIVER(cuStreamGetCaptureInfo_v2, stream, WORD(&status), WORD(&id), WORD(&graph), 0, 0)) return 0;
  return status == ABI_CAPTURE_ACTIVE ? graph : 0;
}

uint32_t streams_wait_for_event(uint64_t event, unsigned limit_ms) {
  return transfers_poll(DRIVER_cuEventQuery, event, (uint64_t)limit_ms * 1000);
}

// The hooks below also serve once checking has stopped.
static void tell_tensors(void (*tell)(uint64_t stream), uint64_t stream) {
  if (!tensors_are_followed || recovery_has_stopped()) return;
  lock_take();
  tell(stream);
  lock_give();
}

// The capture is counted before it begins, so that no other thread starts to wait for the device meanwhile.
uint32_t hook_begin_capture(struct checked_call *call) {
  // PyTorch sets its generator's state in the stream right before a capture, and again in the stream of each
  // replay, with no wait between. The program cannot be blamed for that, so the work so far counts as
  // awaited.
  if (tensors_are_followed) recorder->note_flag_use(call, false);
  lock_take_even_if_stopped();
  streams_captures_under_way++;
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take_even_if_stopped();
  if (result) streams_captures_under_way--;
  lock_give();
  if (!result) tell_tensors(tensors_begin_capture, hook_explicit_stream(call, call->arguments[0]));
  return result;
}

// A capture that has gone wrong ends too, although the call then gives an error.
uint32_t hook_end_capture(struct checked_call *call) {
  uint64_t stream = hook_stream(call);
  tell_tensors(tensors_end_capture, stream);
  lock_take_even_if_stopped();
  bool was_capturing = stream_is_capturing(stream);
  lock_give();
  uint32_t result = hook_forward(call);
  lock_take_even_if_stopped();
  bool has_ended = was_capturing && (!result || !stream_is_capturing(stream));
  if (has_ended && streams_captures_under_way) streams_captures_under_way--;
  if (has_ended && result)
    graph_blocks_let_go_of_all(); // the driver has destroyed a graph, and does not say which
  lock_give();
  return result;
}
