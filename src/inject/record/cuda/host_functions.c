// Functions that a stream runs on the host. Each is wrapped, so that its beginning and its return are
// recorded.
#include "inject/record/core/handlers.h"
#include "inject/record/core/order.h"
#include "inject/record/cuda/captures.h"
#include "inject/record/cuda/pinned.h"
#include "inject/record/cuda/streams.h"

enum { MOST_PENDING = 1 << 14, MOST_PROBES = 64 };
enum { FUNCTION_ARGUMENT = 1, DATA_ARGUMENT = 2 }; // in cuLaunchHostFunc and cuStreamAddCallback alike

struct host_function {
  struct call call; // that enqueued it: only its api and real function
  uint64_t operation;
  void *function, *data;
};

static struct pending {
  _Atomic bool is_taken;
  struct host_function function;
} pending[MOST_PENDING];
static _Atomic uint32_t next_slot;

static struct pending *take_slot(void) {
  for (int i = 0; i < MOST_PROBES; i++) {
    struct pending *slot = &pending[next_slot++ % MOST_PENDING];
    if (!atomic_exchange(&slot->is_taken, true)) return slot;
  }
  return NULL;
}

static void record(const struct host_function *function, bool has_returned) {
  struct host_function_event event = {.operation = function->operation, .has_returned = has_returned};
  order_record(&function->call, EVENT_HOST_FUNCTION, (struct event){.host_function = event});
}

static struct host_function begin(struct pending *slot) {
  struct host_function function = slot->function;
  slot->is_taken = false;
  pinned_before_wait(SYNC_OPERATION, function.operation);
  record(&function, false);
  return function;
}

static void end(const struct host_function *function) {
  record(function, true);
  pinned_count_holds(-1);
}

static void run_function(void *slot) {
  struct host_function function = begin(slot);
  ((void (*)(void *))function.function)(function.data);
  end(&function);
}

static void run_callback(void *stream, int status, void *slot) {
  struct host_function function = begin(slot);
  ((void (*)(void *, int, void *))function.function)(stream, status, function.data);
  end(&function);
}

// The enqueue is recorded first, since the function may run before the call returns.
static uint64_t enqueue(struct call *call, void *wrapper) {
  struct stream *stream = streams_use(call);
  void *function = (void *)call_argument(call, FUNCTION_ARGUMENT);
  if (!stream || !function) return on_call(call);

  // A graph runs the function at each of its launches, and the program can read it back from the node.
  if (stream->graph) captures_note_outside_order();
  struct pending *slot = stream->graph ? NULL : take_slot();
  pinned_count_holds(1);
  if (!slot) {
    order_signal(call, stream->number, SYNC_UNKNOWN, 0);
    order_stream_wait(call, stream->number, SYNC_MEMORY, 0); // it may wait for anything
    return on_call(call);
  }
  slot->function = (struct host_function){
      .call = {.api = call->api, .real = call->real},
      .operation = streams_enqueue(call, stream, OPERATION_HOST_FUNCTION, ENQUEUE_HAS_NO_EVENTS),
      .function = function,
      .data = (void *)call_argument(call, DATA_ARGUMENT)};
  *call_argument_slot(call, FUNCTION_ARGUMENT) = (uintptr_t)wrapper;
  *call_argument_slot(call, DATA_ARGUMENT) = (uintptr_t)slot;
  uint64_t result = on_call(call);
  if (call_status(call, result)) {
    slot->is_taken = false;
    pinned_count_holds(-1);
  }
  return result;
}

uint64_t on_host_function(struct call *call) { return enqueue(call, (void *)run_function); }
uint64_t on_stream_callback(struct call *call) { return enqueue(call, (void *)run_callback); }
