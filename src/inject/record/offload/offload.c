#include "inject/record/offload/offload.h"

#include "format/presence.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/declared.h"
#include "inject/record/offload/frame_watch.h"
#include "inject/record/offload/host_memory.h"
#include "inject/record/offload/pretend.h"
#include "inject/record/offload/reports.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct construct offload_begin(struct call *call, uint32_t device, uint32_t mode) {
  declared_review(call);
  if (!declared_are_listed() && offload_is_libgomp(call)) mode |= MAPPING_GLOBALS_UNLISTED;
  return (struct construct){call, device, ++self.constructs & MAPPING_NUMBER_MAX, mode};
}

// The entry for a text that the spool does not have yet, or NULL. Needs spool_enter.
static struct known_name *if_new(struct workspace *workspace, const char *text) {
  static _Atomic uint32_t names;
  struct known_name *known = &workspace->names[(uintptr_t)text % KNOWN_NAME_COUNT];
  if (known->name == text && known->validity == stack_validity()) return NULL;
  *known = (struct known_name){text, stack_validity(),
                               known->name ? known->number : names++ % MAPPING_NUMBER_MAX + 1};
  return known;
}

// LLVM's names read ";variable;file;line;column;;".
static uint64_t name_number(const char *name) {
  struct workspace *workspace = name ? thread_workspace() : NULL;
  if (!workspace || !spool_enter()) return 0;
  const struct known_name *known = if_new(workspace, name);
  if (known) {
    char variable[128] = "";
    const char *start = name + (name[0] == ';');
    memcpy(variable, start, strnlen(start, sizeof variable - 1));
    variable[strcspn(variable, ";")] = '\0';
    spool_add_description(DESCRIPTION(&(struct name_description){known->number, variable}));
  }
  spool_leave();
  return workspace->names[(uintptr_t)name % KNOWN_NAME_COUNT].number;
}

void offload_state_line(const struct construct *construct, const char *position) {
  struct workspace *workspace = position ? thread_workspace() : NULL;
  if (!workspace || !spool_enter()) return;
  const char *field = if_new(workspace, position) ? position : NULL;
  for (int i = 0; i < 2 && field && *field; i++) field = strchr(field + 1, ';');
  struct line_description stated = {.return_address = construct->call->frame->return_address,
                                    .line = field && *field ? strtoul(field + 1, NULL, 10) : 0};
  if (stated.line) spool_add_description(DESCRIPTION(&stated));
  spool_leave();
}

static struct event event_of(const struct construct *construct, struct item item) {
  return (struct event){.mapping = {.address = item.address,
                                    .bytes = item.bytes,
                                    .device = construct->device,
                                    .mode = item.mode | construct->mode,
                                    .construct = construct->number,
                                    .name = name_number(item.name)}};
}

static _Atomic bool memory_is_shared;

void offload_share_memory(void) {
  memory_is_shared = true;
  process_note_gap(GAP_SHARED_MEMORY, "", 0);
}

bool offload_memory_is_shared(const struct call *call) {
  return memory_is_shared && call->api->runtime != RUNTIME_OPENACC;
}

void offload_add(const struct construct *construct, enum record_type type, struct item item) {
  if (!item.address || construct->device == OFFLOAD_HOST || (!item.bytes && type != EVENT_ATTACH)) return;
  if (offload_memory_is_shared(construct->call)) return;
  struct event event = event_of(construct, item);
  call_record(construct->call, type, &event);
  if (pretend_is_asked()) pretend_apply(type, &event);
  if (type != EVENT_MAP || (event.mapping.mode & (MAPPING_IF_PRESENT | MAPPING_REQUIRED | MAPPING_PERMANENT)))
    return;
  host_memory_watch(item.address);
  if (construct->call->stack && !(event.mapping.mode & MAPPING_SCOPED)) frame_watch_add(item.address);
}

uint64_t offload_call(const struct construct *construct, bool computes) {
  if (construct->device == OFFLOAD_HOST) return call_real(construct->call);
  return call_record_around(construct->call, EVENT_CONSTRUCT,
                            &(struct event){.construct.computes = computes});
}

bool offload_answer(const struct construct *construct, struct item item, bool real_answer) {
  if (!item.address || !item.bytes || construct->device == OFFLOAD_HOST) return real_answer;
  if (offload_memory_is_shared(construct->call)) return real_answer;
  bool present = pretend_is_on(construct->call)
                     ? pretend_is_present(construct->device, item.address, item.bytes)
                     : real_answer;
  item.mode = present ? MAPPING_REQUIRED : 0;
  struct event event = event_of(construct, item);
  call_record(construct->call, EVENT_PRESENCE_QUERY, &event);
  return present;
}

// libgomp starts each thread on the device that any thread selected last, or else on ACC_DEVICE_NUM.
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
  int count = pretend_is_on(call) ? 1 : get_count ? get_count() : 0;
  // The host is numbered after the devices. If there are none, 0 is the device that the program was written
  // for.
  return number < 0 || (count && number >= count) ? OFFLOAD_HOST : (uint32_t)number;
}

bool offload_is_libgomp(const struct call *call) {
  static _Atomic(void *) cache;
  return binding_sibling(call->real, &cache, "GOMP_PLUGIN_malloc");
}

uint32_t offload_openacc_mode(struct call *call) {
  if (offload_is_libgomp(call)) return 0;
  reports_subscribe_openacc(call);
  return MAPPING_UNSEEN_DIRECTIVES;
}
