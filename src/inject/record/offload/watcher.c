#include "inject/record/offload/watcher.h"

#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/modules.h"
#include "inject/record/loader/objects.h"
#include "inject/record/offload/declared.h"

#include <stdatomic.h>
#include <unwind.h>

_Atomic(const struct watcher_calls *) watcher;

// ---- What the watcher calls

struct backtrace {
  uint64_t frames[STACK_MAX_DEPTH]; // the first is known beforehand
  size_t depth;                     // 0 until the unwinder has come to that one
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct backtrace *trace = argument;
  uint64_t address = _Unwind_GetIP(context);
  if (!address) return _URC_END_OF_STACK;
  if (trace->depth || address == trace->frames[0]) trace->frames[trace->depth++] = address;
  return trace->depth < STACK_MAX_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// These stacks are taken once for each finding, so they do without the memory of paths in core/stack.c.
static uint32_t describe_stack(const uint64_t *frames, size_t depth) {
  if (!spool_enter()) return 0;
  modules_describe_new();
  uint32_t number = stack_new_id();
  spool_add_description(DESCRIPTION(&(struct stack_description){number, {frames, depth}}));
  spool_leave();
  return number;
}

static uint32_t stack_of(uint64_t return_address) { return describe_stack(&return_address, 1); }

static uint32_t stack_from(uint64_t return_address) {
  struct backtrace trace = {.frames = {return_address}};
  objects_hold_off_fork();
  _Unwind_Backtrace(add_frame, &trace);
  objects_allow_fork();
  return describe_stack(trace.frames, trace.depth ? trace.depth : 1);
}

static void describe(const struct description *description) {
  if (!spool_enter()) return;
  spool_add_description(description);
  spool_leave();
}

// The report says that updates were checked only if some construct's accesses were really seen.
static void note_watched(void) {
  static atomic_flag is_noted = ATOMIC_FLAG_INIT;
  if (atomic_flag_test_and_set(&is_noted)) return;
  describe(DESCRIPTION(&(struct count_description){.count = 1, .name = "watched_processes"}));
}

static void report(const struct conflict_description *conflict) {
  note_watched(); // the process may not get to the end of its construct
  describe(DESCRIPTION(conflict));
}

static void note_gap(const char *why) { process_note_gap(GAP_UPDATES, why, 0); }

EXPORTED const struct recorder_calls *gputally_join_watcher(unsigned version,
                                                            const struct watcher_calls *calls) {
  static const struct recorder_calls ours = {.stack_from = stack_from,
                                             .stack_of = stack_of,
                                             .report = report,
                                             .note_gap = note_gap,
                                             .declare_globals = declared_tell_watcher};
  if (!process_control()) return NULL;
  if (version != WATCH_INTERFACE_VERSION) {
    note_gap("the program was built with the flags of another version of gputally");
    return NULL;
  }
  samples_stop();
  watcher = calls;
  return &ours;
}

// ---- What the watcher is told

void watcher_declare(uint64_t address, uint64_t bytes) {
  if (!watcher) return;
  struct event event = {.head.type = EVENT_MAP,
                        .mapping = {.address = address, .bytes = bytes, .mode = MAPPING_PERMANENT}};
  watcher->apply(&(struct watched_item){.event = event});
}

void watcher_apply(const struct construct *construct, enum record_type type, const struct event *event,
                   const char *name) {
  if (type == EVENT_ATTACH || type == EVENT_DETACH) {
    watcher->exempt(event->mapping.address, sizeof(void *));
    return;
  }
  unsigned mode = event->mapping.mode;
  if (mode & (MAPPING_UNSEEN_DIRECTIVES | MAPPING_REPORTED)) {
    watcher->stop("only the directives of GCC and Clang are followed");
    return;
  }
  struct watched_item item = {.event = *event,
                              .is_openmp = construct->call->api->runtime != RUNTIME_OPENACC,
                              .is_async = construct->is_async && !(mode & MAPPING_COMPUTES),
                              .has_own_memory = !offload_is_libgomp(construct->call),
                              .name = name};
  item.event.head.type = (uint8_t)type;
  item.event.thread = self.id;
  item.follows_kernel = type == EVENT_UNMAP && (mode & MAPPING_COMPUTES) && item.has_own_memory;
  watcher->apply(&item);
}

static _Thread_local bool is_in_construct __attribute__((tls_model("initial-exec")));

void watcher_note_host_construct(void) {
  if (is_in_construct) watcher->stop("a target region offloads back to the host");
}

uint64_t watcher_run_construct(const struct construct *construct, struct event *event) {
  static _Atomic(void *) cache;
  struct call *call = construct->call;
  struct watched_launch launch = {.is_openmp = call->api->runtime != RUNTIME_OPENACC,
                                  .caller = (const void *)call->frame->return_address};
  if (!offload_is_libgomp(call)) {
    launch.device_address = binding_sibling(call->real, &cache, "omp_get_mapped_ptr");
    if (!launch.device_address) watcher->stop("this OpenMP runtime has no omp_get_mapped_ptr");
  }
  bool is_watched = watcher->begin_launch(&launch);
  is_in_construct = true;
  uint64_t result = call_record_around(call, EVENT_CONSTRUCT, event);
  is_in_construct = false;
  if (is_watched && watcher->end_launch()) note_watched();
  return result;
}
