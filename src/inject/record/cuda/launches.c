#include "inject/record/cuda/launches.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/order.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/captures.h"
#include "inject/record/cuda/host_flags.h"
#include "inject/record/cuda/library_ranges.h"
#include "inject/record/cuda/pinned.h"

enum { NAMES_REMEMBERED = 4096 };

// Puts a kernel's name into the spool unless it is there, and returns its number. That is a hash, with a bit
// set to keep it apart from the numbers of variables' names.
static uint32_t describe_name(const char *name) {
  static _Atomic uint64_t described[NAMES_REMEMBERED];
  if (!name || !spool_enter()) return 0;
  uint64_t hash = 0;
  for (const char *in = name; *in; in++) hash = hash_add_word(hash, (unsigned char)*in);
  uint32_t number = (uint32_t)(hash >> 32) | UINT32_C(1) << 31;
  _Atomic uint64_t *slot = &described[number % NAMES_REMEMBERED];
  uint64_t mark = hash + spool_generation(); // a forked child must describe it again
  if (*slot != mark) spool_add_description(DESCRIPTION(&(struct name_description){number, name}));
  *slot = mark;
  spool_leave();
  return number;
}

static const struct abi_launch *configuration_of(const struct call *call) {
  return CALL_POINTER(call, configuration);
}

static uint64_t stream_handle_of(const struct call *call) {
  const struct abi_launch *configuration = configuration_of(call);
  return configuration ? configuration->stream : CALL_OPERAND(call, stream);
}

// A launch may record events. They are set before the kernel ends, but what waits for them relies on more.
static void record_events(struct call *call, const struct stream *stream, const struct abi_launch *launch) {
  for (uint32_t i = 0; launch && launch->attributes && i < launch->attribute_count; i++) {
    const struct abi_launch_attribute *attribute = &launch->attributes[i];
    if (attribute->id == ABI_LAUNCH_PROGRAMMATIC_EVENT || attribute->id == ABI_LAUNCH_COMPLETION_EVENT)
      order_signal(call, stream->number, SYNC_EVENT, attribute->event);
  }
}

// A configuration comes first, and moves the kernel and its parameters along.
static struct launch launch_of(const struct call *call) {
  struct launch launch = {.stream = stream_handle_of(call), .configuration = configuration_of(call)};
  launch.kernel = call_argument(call, launch.configuration ? 1 : 0);
  launch.parameters =
      launch.configuration ? (void *const *)call_argument(call, 2) : CALL_POINTER(call, parameters);
  return launch;
}

// Under --kernels, the checker says which kernels use flags, since it sees their code.
static void allow_for_pinned_arguments(struct call *call, const struct stream *stream,
                                       const struct launch *launch) {
  if (!host_flags_are_given(call, launch->kernel, launch->parameters)) return;
  pinned_note_writer(PINNED_WRITER_LIKELY);
  if (process_control()->options & RUN_KERNELS) return;
  if (stream->graph) captures_note_outside_order();
  order_signal(call, stream->number, SYNC_UNKNOWN, 0);
  order_stream_wait(call, stream->number, SYNC_MEMORY, 0);
}

// A graph may wait for events and set them, or run host functions, at points inside it that are not known.
uint64_t launches_number(struct call *call, const char *kernel_name) {
  if (call->operation) return call->operation;
  call->operation = order_new_operation();
  struct work_event work = {.graph = CALL_OPERAND(call, handle),
                            .launches = 1,
                            .operation = call->operation,
                            .kernel_name = describe_name(kernel_name)};
  struct stream *stream = streams_find(call, stream_handle_of(call));
  bool has_outside_order = stream && work.graph && captures_have_outside_order();
  if (stream) {
    streams_take_turn(stream);
    library_ranges_notice_work(stream);
    work.stream = stream->number;
  }
  pinned_note_writer(work.graph ? PINNED_WRITER_LIKELY : PINNED_WRITER_KERNEL);
  call_take_stack(call);
  if (has_outside_order) order_stream_wait(call, work.stream, SYNC_UNKNOWN, 0);
  call_record(call, EVENT_WORK, &(struct event){.work = work});
  if (has_outside_order) order_signal(call, work.stream, SYNC_UNKNOWN, 0);
  if (stream && !work.graph) {
    struct launch launch = launch_of(call);
    record_events(call, stream, launch.configuration);
    allow_for_pinned_arguments(call, stream, &launch);
  }
  return call->operation;
}

void launches_note_flag_use(struct call *call, bool waits) {
  struct stream *stream = streams_find(call, stream_handle_of(call));
  if (!stream) return;
  streams_take_turn(stream);
  if (waits)
    order_stream_wait(call, stream->number, SYNC_MEMORY, 0);
  else
    order_signal(call, stream->number, SYNC_UNKNOWN, 0);
}

// A nested launch is never counted, because it is not the program's own work.
void launches_record(struct call *call, const struct launch *launch) {
  struct stream *stream = streams_find(call, launch->stream);
  bool adds_order = stream && streams_take_turn(stream);
  if (stream) library_ranges_notice_work(stream);
  pinned_note_writer(PINNED_WRITER_KERNEL);
  bool may_be_counted = !adds_order && !(call->flags & EVENT_NESTED);
  if (!may_be_counted || !spool_count_launch(call_api_number(call))) {
    struct work_event work = {.launches = 1, .stream = stream ? stream->number : 0};
    call_record(call, EVENT_WORK, &(struct event){.work = work});
  }
  if (!stream) return;
  record_events(call, stream, launch->configuration);
  allow_for_pinned_arguments(call, stream, launch);
  // A library's ranges may still await a launch, which must then come this way.
  self.launch_stream = library_ranges_are_awaited() ? 0 : streams_explicit_handle(call->api, launch->stream);
  self.launch_turn = stream->turn;
}

uint64_t on_launch(struct call *call) {
  uint64_t result = call_real(call);
  if (call_failed(call, result, 0) || call->operation) return result;
  if (CALL_OPERAND(call, handle)) {
    launches_number(call, NULL);
  } else {
    struct launch launch = launch_of(call);
    launches_record(call, &launch);
  }
  return result;
}

// Its kernels wait for all their streams, and all those streams wait for the kernels.
uint64_t on_multi_device_launch(struct call *call) {
  uint64_t result = on_launch(call);
  if (!call_status(call, result)) order_host_wait(call, SYNC_UNKNOWN, 0);
  return result;
}
