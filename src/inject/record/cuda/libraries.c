#include "inject/record/cuda/libraries.h"

#include "inject/record/core/handlers.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/cuda/library_ranges.h"
#include "inject/record/loader/binding.h"
#include "runtimes/library_work.h"

#include <errno.h>

enum { SIBLING_SLOTS = 2048, MOST_PROBES = 16 };

// A process may have several versions of a library, so functions are remembered for each real one that asks.
// A slot is taken by setting its `real`, and can be used once it has its `name`.
static struct sibling {
  _Atomic(const void *) real;
  _Atomic(const char *) name;
  _Atomic(void *) function;
} siblings[SIBLING_SLOTS];

void *libraries_sibling(const void *real, const char *name) {
  size_t first = (uintptr_t)real / 16 * 31 + (uintptr_t)name;
  for (size_t i = 0; i < MOST_PROBES; i++) {
    struct sibling *slot = &siblings[(first + i) % SIBLING_SLOTS];
    const void *none = NULL;
    if (!slot->real && atomic_compare_exchange_strong(&slot->real, &none, real)) slot->name = name;
    if (slot->real == real && slot->name == name) return binding_sibling(real, &slot->function, name);
  }
  _Atomic(void *) unremembered = NULL;
  return binding_sibling(real, &unremembered, name);
}

// What a library calls of its own, or of another's, while it serves the program is a part of that work. With
// one stream and no checker, nothing needs to know what the work is.
static bool is_followed(void) {
  return !self.is_in_library_work && (checker_is_loaded() || streams_are_several());
}

// Its frame is large, so it is kept out of the calls that are only passed on.
static __attribute__((noinline)) void begin_work(struct call *call, bool is_checked) {
  struct library_call described = {.api = call->api, .sibling = libraries_sibling, .real = call->real};
  for (size_t i = 0; i < call->words; i++) described.arguments[i] = call_argument(call, i);
  struct library_work work;
  int saved = errno;
  bool is_known = library_work_describe(&described, &work);
  if (is_known) library_ranges_hold(call, &work);
  errno = saved;
  if (is_checked) checker_begin_library_work(call, is_known ? &work : NULL);
}

// Makes the call. `is_checked` says whether the checker was told that it begins.
static uint64_t finish_work(struct call *call, bool is_checked) {
  uint64_t result = call_real(call);
  enum library_outcome outcome = LIBRARY_WORK_IS_DROPPED;
  if (library_work_was_accepted(call->api, (uint32_t)result)) outcome = LIBRARY_WORK_IS_QUEUED;
  if (self.library_groups && call->api->runtime == RUNTIME_NCCL) outcome = LIBRARY_WORK_IS_GROUPED;
  if (is_checked) checker_end_library_work(outcome);
  if (outcome != LIBRARY_WORK_IS_GROUPED) library_ranges_drop();
  self.is_in_library_work = false;
  return result;
}

uint64_t on_library_work(struct call *call) {
  if (!is_followed()) return call_real(call);
  bool is_checked = checker_is_loaded();
  self.is_in_library_work = true;
  begin_work(call, is_checked);
  return finish_work(call, is_checked);
}

uint64_t on_library_group_start(struct call *call) {
  uint64_t result = call_real(call);
  if (!(uint32_t)result) self.library_groups++;
  return result;
}

uint64_t libraries_end_group(struct call *call) {
  static const struct library_work nothing_more;
  if (self.library_groups) self.library_groups--;
  if (!is_followed()) return call_real(call);
  bool is_checked = checker_is_loaded();
  self.is_in_library_work = true;
  self.launch_stream = 0; // so that the group's launch is not merely counted
  if (is_checked) checker_begin_library_work(call, &nothing_more);
  return finish_work(call, is_checked);
}

uint64_t on_library_group_drop(struct call *call) {
  if (self.library_groups) self.library_groups--;
  if (is_followed() && !self.library_groups) {
    if (checker_is_loaded()) checker_end_library_work(LIBRARY_WORK_IS_DROPPED);
    library_ranges_drop();
  }
  return call_real(call);
}
