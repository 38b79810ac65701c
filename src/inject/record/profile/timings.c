#include "inject/record/profile/timings.h"

#include "inject/record/core/thread.h"
#include "inject/record/profile/device_times.h"
#include "inject/record/profile/movements.h"
#include "inject/record/profile/same_data.h"

#include <stdatomic.h>

enum { NAMES_REMEMBERED = 4096 };

// Puts a kernel's name into the spool unless it is there, and returns its number. That is the name's FNV-1a
// hash, with the top bit set to keep it apart from the numbers of variables' names.
static uint64_t describe_name(const char *name) {
  static _Atomic uint64_t described[NAMES_REMEMBERED];
  uint64_t number = 0xCBF29CE484222325u;
  for (const char *in = name; *in; in++) number = (number ^ (unsigned char)*in) * 0x100000001B3u;
  number |= 1ull << 63;
  _Atomic uint64_t *slot = &described[(number >> 20) % NAMES_REMEMBERED];
  uint64_t mark = number + spool_generation(); // a forked child must describe it again
  if (*slot == mark) return number;
  spool_add_description(DESCRIPTION(&(struct name_description){number, name}));
  *slot = mark;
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

// Stands in for the real function. A handler may call that several times, and is timed from the first to the
// last.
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
  if (watch.awaited) movements_finish(watch.awaited);
  if (!watch.start) return result; // the handler answered without the real function
  bool succeeded = !call_status(call, result);
  struct timing timing = {.kind = TIMING_CALL,
                          .call = call_api_number(call),
                          .start = watch.start,
                          .end = watch.end,
                          .bytes = succeeded ? watch.bytes : 0,
                          .stack = call->stack};
  if (call->flags & EVENT_NESTED) timing.flags |= TIMING_NESTED;
  if (watch.computes) timing.flags |= TIMING_COMPUTES;
  if (timing.bytes) timing.flags |= same_data_flags(call, timing.bytes);
  if (!spool_enter()) return result;
  const struct api *api = call->api;
  spool_describe_api(call_api_number(call), api->name, api->runtime_name, api->type_name, call->real);
  add(&timing);
  spool_leave();
  return result;
}
