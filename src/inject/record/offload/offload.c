#include "inject/record/offload/offload.h"

#include "format/presence.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/declared.h"
#include "inject/record/offload/frame_watch.h"
#include "inject/record/offload/host_memory.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/queues.h"
#include "inject/record/offload/reports.h"
#include "inject/record/offload/stale_data.h"
#include "inject/record/offload/tasks.h"
#include "inject/record/offload/watcher.h"
#include "inject/record/profile/movements.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct construct offload_begin(struct call *call, uint32_t device, uint32_t mode) {
  if (samples_are_taken() && device != OFFLOAD_HOST) samples_check_runtime(call);
  declared_review(call);
  if (!declared_are_listed() && offload_is_libgomp(call)) mode |= MAPPING_GLOBALS_UNLISTED;
  self.constructs++;
  return (struct construct){.call = call,
                            .device = device,
                            .number = self.constructs & MAPPING_NUMBER_MAX,
                            .mode = mode,
                            .queue = QUEUE_SYNCHRONOUS};
}

// The thread remembers, by their addresses, the texts that it has described lately.
static struct known_name *entry_for(struct workspace *workspace, const char *text) {
  return &workspace->names[(uintptr_t)text % KNOWN_NAME_COUNT];
}

// Remembers the text, and returns true if the spool does not have it yet. Needs spool_enter.
static bool remember(struct known_name *known, const char *text) {
  static _Atomic uint32_t name_count;
  if (known->name == text && known->validity == stack_validity()) return false;
  if (!known->name) known->number = name_count++ % MAPPING_NUMBER_MAX + 1; // an entry keeps its number
  known->name = text;
  known->validity = stack_validity();
  return true;
}

// The number under which a variable's name is described, or 0. LLVM's names read
// ";variable;file;line;column;;".
static uint64_t name_number(const char *name) {
  if (!name) return 0;
  struct workspace *workspace = thread_workspace();
  if (!workspace || !spool_enter()) return 0;
  struct known_name *known = entry_for(workspace, name);
  if (remember(known, name)) {
    char variable[128] = "";
    const char *start = name[0] == ';' ? name + 1 : name;
    memcpy(variable, start, strnlen(start, sizeof variable - 1));
    variable[strcspn(variable, ";")] = '\0';
    spool_add_description(DESCRIPTION(&(struct name_description){known->number, variable}));
  }
  spool_leave();
  return known->number;
}

// The line in ";file;function;line;column;;", or 0.
static uint64_t line_in(const char *position) {
  if (!*position) return 0;
  const char *after_file = strchr(position + 1, ';');
  if (!after_file) return 0;
  const char *after_function = strchr(after_file + 1, ';');
  if (!after_function) return 0;
  return strtoul(after_function + 1, NULL, 10);
}

void offload_state_line(const struct construct *construct, const char *position) {
  if (!position) return;
  struct workspace *workspace = thread_workspace();
  if (!workspace || !spool_enter()) return;
  if (remember(entry_for(workspace, position), position)) {
    struct line_description stated = {.return_address = construct->call->frame->return_address,
                                      .line = line_in(position)};
    if (stated.line) spool_add_description(DESCRIPTION(&stated));
  }
  spool_leave();
}

static struct event event_of(const struct construct *construct, struct item item) {
  return (struct event){.mapping = {.address = item.address,
                                    .bytes = item.bytes,
                                    .device = construct->device,
                                    .copies = item.copies,
                                    .position = item.position,
                                    .mode = item.mode | construct->mode,
                                    .construct = construct->number,
                                    .name = name_number(item.name)}};
}

static _Atomic bool memory_is_shared;

void offload_share_memory(void) {
  memory_is_shared = true;
  watcher_stop("the program requires unified shared memory");
  process_note_gap(GAP_SHARED_MEMORY, "", 0);
}

bool offload_memory_is_shared(const struct call *call) {
  return memory_is_shared && call->api->runtime != RUNTIME_OPENACC;
}

// An update of present data always copies. A data clause copies only as its mapping begins or ends, and the
// copies that go with a compute construct are of memory that only it uses.
static void note_queued_copy(const struct construct *construct, enum record_type type,
                             const struct mapping_event *item, enum sampled_item sampled) {
  if (item->mode & (MAPPING_COMPUTES | MAPPING_DESCRIPTOR)) return;
  bool is_present = !(item->mode & MAPPING_IF_PRESENT) || sampled == ITEM_IS_PRESENT;
  if (type == EVENT_REQUIRE ? !is_present : sampled != ITEM_BEGINS_OR_ENDS_MAPPING) return;
  struct queued_access access = {.start = item->address, .bytes = item->bytes};
  if (type != EVENT_UNMAP && (item->copies & COPIES_TO_DEVICE))
    access.mode = ACCESS_WRITES | ACCESS_IS_UPLOAD;
  if (type != EVENT_MAP && (item->copies & COPIES_TO_HOST)) access.mode = ACCESS_READS;
  if (!access.mode) return;
  if (construct->call->api->runtime == RUNTIME_OPENACC)
    queues_add_work(construct->call, construct->queue, &access, 1);
  else if (tasks_are_pending())
    tasks_add_work(construct, &access, 1);
}

void offload_add(const struct construct *construct, enum record_type type, struct item item) {
  if (!item.address || construct->device == OFFLOAD_HOST || (!item.bytes && type != EVENT_ATTACH)) return;
  if (offload_memory_is_shared(construct->call)) return;
  struct event event = event_of(construct, item);
  call_record(construct->call, type, &event);
  if (watcher) watcher_apply(construct, type, &event, item.name);
  enum sampled_item sampled =
      samples_are_taken() ? samples_apply(construct, type, &event) : ITEM_IS_NOT_KNOWN;
  note_queued_copy(construct, type, &event.mapping, sampled);
  stale_data_note_item(construct, type, item);
  if (pretend_table_is_kept()) {
    bool would_copy = pretend_apply(type, &event);
    if (would_copy && construct->call->stopwatch) movements_add(construct, type, &event.mapping);
  }

  // A new mapping goes stale if its host memory is freed, or if the function whose variable it is returns.
  bool maps_nothing_new = event.mapping.mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED | MAPPING_PERMANENT);
  if (type != EVENT_MAP || maps_nothing_new) return;
  host_memory_watch(item.address);
  if (construct->call->stack && !(event.mapping.mode & MAPPING_SCOPED)) frame_watch_add(item.address);
}

uint64_t offload_call(const struct construct *construct, bool computes) {
  if (construct->device == OFFLOAD_HOST) {
    if (computes && watcher) watcher_note_host_construct();
    return call_real(construct->call);
  }
  struct event event = {.construct.computes = computes};
  if (computes) stale_data_begin_construct(construct);
  if (computes && watcher) return watcher_run_construct(construct, &event);
  bool is_sampled = computes && samples_are_taken();
  if (is_sampled) samples_begin_construct();
  uint64_t result = call_record_around(construct->call, EVENT_CONSTRUCT, &event);
  if (is_sampled) samples_end_construct();
  if (!computes) stale_data_end_directive();
  return result;
}

bool offload_answer(const struct construct *construct, struct item item, bool real_answer) {
  if (!item.address || !item.bytes || construct->device == OFFLOAD_HOST) return real_answer;
  if (offload_memory_is_shared(construct->call)) return real_answer;
  bool present = real_answer;
  if (pretend_is_on(construct->call))
    present = pretend_is_present(construct->device, item.address, item.bytes);
  item.mode = present ? MAPPING_REQUIRED : 0;
  struct event event = event_of(construct, item);
  call_record(construct->call, EVENT_PRESENCE_QUERY, &event);
  return present;
}

// libgomp starts each thread on the device that any thread selected last, or else on ACC_DEVICE_NUM.
// A selection is a device's number plus one, so that 0 can mean none.
static _Atomic uint32_t latest_selection;

static uint32_t default_selection(void) {
  if (latest_selection) return latest_selection;
  int saved = errno;
  const char *number = getenv("ACC_DEVICE_NUM");
  uint32_t device = number ? (uint16_t)strtoul(number, NULL, 10) : 0;
  errno = saved;
  return device + 1;
}

uint32_t offload_openacc_device(void) {
  if (!self.device) self.device = default_selection();
  return self.device - 1;
}

void offload_select_openacc_device(const struct call *call, int32_t number) {
  self.device = number < 0 ? default_selection() : (uint32_t)number + 1;
  if (offload_is_libgomp(call)) latest_selection = self.device;
}

uint32_t offload_openmp_device(const struct call *call, int32_t number) {
  static _Atomic(void *) default_cache, count_cache;
  int (*get_default)(void) = binding_sibling(call->real, &default_cache, "omp_get_default_device");
  int (*get_count)(void) = binding_sibling(call->real, &count_cache, "omp_get_num_devices");
  if (number == OPENMP_NO_DEVICE_CLAUSE || number == OPENMP_DEFAULT_DEVICE)
    number = get_default ? get_default() : 0;
  if (number >= 0 && pretend_is_on(call)) return pretend_names_host(number) ? OFFLOAD_HOST : (uint32_t)number;
  int count = get_count ? get_count() : 0;
  // The host is numbered after the devices. If there are none, 0 is the device that the program was written
  // for.
  bool is_host = number < 0 || (count && number >= count);
  return is_host ? OFFLOAD_HOST : (uint32_t)number;
}

bool offload_is_libgomp(const struct call *call) {
  static _Atomic(void *) cache;
  return binding_sibling(call->real, &cache, "GOMP_PLUGIN_malloc");
}

bool offload_runs_in_host_memory(const struct call *call) {
  enum { OPENACC_HOST = 2 };
  static _Atomic(void *) openacc_cache, openmp_cache;
  if (!offload_is_libgomp(call)) return false;
  bool is_openacc = call->api->runtime == RUNTIME_OPENACC;
  int (*ask)(void) = is_openacc ? binding_sibling(call->real, &openacc_cache, "acc_get_device_type")
                                : binding_sibling(call->real, &openmp_cache, "omp_get_num_devices");
  int saved = errno;
  bool does = ask && ask() == (is_openacc ? OPENACC_HOST : 0);
  errno = saved;
  return does;
}

uint32_t offload_openacc_mode(struct call *call) {
  if (offload_is_libgomp(call)) return 0;
  reports_subscribe_openacc(call);
  return MAPPING_UNSEEN_DIRECTIVES;
}
