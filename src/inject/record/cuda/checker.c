#include "inject/record/cuda/checker.h"

#include "base/invariant.h"
#include "base/log.h"
#include "inject/interface.h"
#include "inject/record/core/call.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/launches.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/exec.h"
#include "inject/record/marks/torch_allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static _Atomic(void *) real_dlopen;
static _Atomic(const struct checker *) the_checker;
static _Atomic bool load_failed;

// Makes the real call with the checker's copy of the arguments. The program's own frame is left as it was, so
// that the recorder's handler still sees what the program asked for.
static uint32_t forward(const struct checked_call *checked) {
  const struct call *call = checked->call;
  union {
    struct call_frame frame;
    uint64_t words[CHECKED_MOST_WORDS + 1];
  } copy;
  struct call changed = {.real = call->real, .frame = &copy.frame, .words = call->words};
  for (size_t i = 0; i < call->words; i++) *call_argument_slot(&changed, i) = checked->arguments[i];
  return (uint32_t)entry_forward(changed.frame, changed.real, changed.words);
}

static uint32_t stack_of(const struct checked_call *checked) {
  call_take_stack(checked->call);
  return checked->call->stack;
}

static size_t callers_of(const struct checked_call *checked, uint64_t addresses[STACK_MAX_DEPTH]) {
  if (!spool_enter()) return 0;
  size_t count = 0;
  if (stack_take(&checked->call->frame->return_address)) {
    const struct stack_memory *stack = &self.workspace->stacks;
    for (; count < stack->depth; count++) addresses[count] = stack->frames[count].return_address;
  }
  spool_leave();
  return count;
}

// Records a call site for the checker. The event is marked as a continuation, so that the call is counted by
// its handler's own event, whichever of the two comes first.
static void record(const struct checked_call *checked, struct event *event) {
  struct call *call = checked->call;
  uint8_t flags = call->flags;
  call->flags |= EVENT_CONTINUED;
  call_record(call, EVENT_CALL_SITE, event);
  call->flags = flags;
}

static uint64_t number_launch(const struct checked_call *checked, const char *kernel_name) {
  return launches_number(checked->call, kernel_name);
}

static void note_flag_use(const struct checked_call *checked, bool waits) {
  launches_note_flag_use(checked->call, waits);
}

static uint32_t stream_number(const struct checked_call *checked, uint64_t handle) {
  const struct stream *stream = streams_find(checked->call, handle);
  return stream ? stream->number : 0;
}

static void describe(const struct description *description) {
  if (!spool_enter()) return;
  spool_add_description(description);
  spool_leave();
}

static void *sibling(const struct checked_call *checked, const char *name) {
  _Atomic(void *) cache = NULL;
  return binding_sibling(checked->call->real, &cache, name);
}

// The checker lies in the same folder as the recorder.
static void find_checker(char path[PATH_MAX]) {
  Dl_info own;
  const char *own_path = dladdr((void *)find_checker, &own) ? own.dli_fname : "";
  const char *slash = strrchr(own_path, '/');
  int folder_length = slash ? (int)(slash + 1 - own_path) : 0;
  snprintf(path, PATH_MAX, "%.*s" CHECKER_FILE_NAME, folder_length, own_path);
}

// Threads may race to load the checker, since waiting for one another could deadlock with the loader's lock.
static const struct checker *load(void) {
  static const struct recorder recorder = {.forward = forward,
                                           .stack_of = stack_of,
                                           .callers_of = callers_of,
                                           .record_call_site = record,
                                           .number_launch = number_launch,
                                           .stream_number = stream_number,
                                           .has_several_streams = streams_of_program_are_several,
                                           .note_flag_use = note_flag_use,
                                           .describe = describe,
                                           .sibling = sibling,
                                           .control = process_control,
                                           .log = log_line,
                                           .stop_checking = process_stop_checking,
                                           .exec_unrecorded = exec_unrecorded};
  int saved = binding_begin_lookups();
  char path[PATH_MAX];
  find_checker(path);
  void *library = REAL(dlopen)(path, RTLD_NOW | RTLD_LOCAL);
  __typeof__(&gputally_checker) start = library ? binding_symbol(library, "gputally_checker") : NULL;
  const char *why = start ? NULL : dlerror();
  if (start)
    the_checker = start(&recorder);
  else if (!atomic_exchange(&load_failed, true))
    process_note_gap(GAP_NO_KERNEL_CHECKER, why ? why : path, 0);
  if (start) LOG("has loaded the kernel checker");
  binding_end_lookups(saved);
  return the_checker;
}

// Stands in for the real function while the call's handler runs.
static uint64_t run(struct call *call) {
  struct checked_call checked = {.call = call, .api = call->api};
  for (size_t i = 0; i < call->words; i++) checked.arguments[i] = call_argument(call, i);
  int saved = errno;
  uint32_t result = the_checker->run(&checked);
  errno = saved;
  return result;
}

void checker_attach(struct call *call) {
  if (!runtime_has(call->api->runtime, RUNTIME_HAS_HOOKS) || load_failed) return;
  ASSERT_OR_RETURN(call->words <= CHECKED_MOST_WORDS);
  if (the_checker || load()) call->hook = run;
  if (the_checker) torch_allocator_look();
}

void checker_note_pool(struct call *call, bool acquires, uint64_t start, uint64_t bytes) {
  if (!the_checker) return;
  int saved = errno;
  the_checker->note_pool(&(struct checked_call){.call = call, .api = call->api}, acquires, start, bytes);
  errno = saved;
}

uint64_t checker_begin_request(struct pool_request request) {
  if (!the_checker) return request.bytes;
  int saved = errno;
  uint64_t padded_bytes = the_checker->begin_request(request);
  errno = saved;
  return padded_bytes;
}

void checker_end_request(void) {
  if (the_checker) the_checker->end_request();
}

void checker_note_device_write(uint64_t start, uint64_t bytes) {
  if (!the_checker) return;
  int saved = errno;
  the_checker->note_device_write(start, bytes);
  errno = saved;
}

void checker_note_mapping(enum mapping_news news, uint64_t host, uint64_t bytes) {
  if (!the_checker) return;
  int saved = errno;
  the_checker->note_mapping(news, host, bytes);
  errno = saved;
}

void checker_compare_mappings(device_address_finder *find, const void *data) {
  if (!the_checker) return;
  int saved = errno;
  the_checker->compare_mappings(find, data);
  errno = saved;
}

void checker_note_unknown_call(const char *name) {
  if (!the_checker) return;
  int saved = errno;
  the_checker->note_unknown_call(name);
  errno = saved;
}

bool checker_is_loaded(void) { return the_checker; }

void checker_begin_library_work(struct call *call, const struct library_work *work) {
  int saved = errno;
  struct checked_call checked = {.call = call, .api = call->api};
  the_checker->begin_library_work(&checked, work, call->frame->return_address);
  errno = saved;
}

void checker_end_library_work(enum library_outcome outcome) {
  int saved = errno;
  the_checker->end_library_work(outcome);
  errno = saved;
}
