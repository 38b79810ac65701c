#include "inject/record/profile/timings.h"

#include "inject/record/core/thread.h"
#include "inject/record/profile/device_times.h"
#include "inject/record/profile/same_data.h"

#include <stdatomic.h>

enum { NAMES_REMEMBERED = 4096 };

// The number is a hash, kept clear of the numbers of variables' names.
static uint64_t describe_name(const char *name) {
  static _Atomic uint64_t described[NAMES_REMEMBERED];
  uint64_t number = 0xCBF29CE484222325u;
  for (const char *in = name; *in; in++) number = (number ^ (unsigned char)*in) * 0x100000001B3u;
  number |= 1ull << 63;
  _Atomic uint64_t *slot = &described[(number >> 20) % NAMES_REMEMBERED];
  if (*slot == number + spool_generation()) return number;
  spool_add_description(DESCRIPTION(&(struct name_description){number, name}));
  *slot = number + spool_generation();
  return number;
}

static void add(struct timing *timing) {
  if (!timing_is_on_device(timing)) timing->lane = spool_thread_number();
  spool_add_description(DESCRIPTION(timing));
}

void timings_add(struct timing timing, const char *name) {
  if (self.busy || !spool_enter()) return;
  if (name) timing.name = describe_name(name);
  add(&timing);
  spool_leave();
}

static uint64_t forward_timed(struct call *call) {
  struct stopwatch *watch = call->stopwatch;
  device_times_before(call);
  uint64_t start = timing_now();
  uint64_t result = watch->hook ? watch->hook(call) : entry_forward(call->frame, call->real, call->words);
  watch->end = timing_now();
  if (!watch->start) watch->start = start;
  return result;
}

uint64_t timings_run_call(struct call *call) {
  if (call->api->runtime == RUNTIME_POOL || call->api->runtime == RUNTIME_OFFLOAD_CALLBACK)
    return api_handler(call->api)(call);
  struct stopwatch watch = {.hook = call->hook};
  call->stopwatch = &watch;
  call->hook = forward_timed;
  uint64_t result = api_handler(call->api)(call);
  call->stopwatch = NULL;
  if (!watch.start) return result; // we answered it ourselves
  bool succeeded = !call_status(call, result);
  struct timing timing = {.kind = TIMING_CALL,
                          .call = call_api_number(call),
                          .start = watch.start,
                          .end = watch.end,
                          .bytes = succeeded ? watch.bytes : 0,
                          .stack = call->stack,
                          .flags = (call->flags & EVENT_NESTED ? TIMING_NESTED : 0) |
                                   (watch.computes ? TIMING_COMPUTES : 0)};
  if (timing.bytes) timing.flags |= same_data_flags(call, timing.bytes);
  if (!spool_enter()) return result;
  const struct api *api = call->api;
  spool_describe_api(call_api_number(call), api->name, api->runtime_name, api->type_name, call->real);
  add(&timing);
  spool_leave();
  return result;
}
