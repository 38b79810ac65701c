#include "inject/record/offload/reports.h"

#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/objects.h"
#include "inject/record/offload/offload.h"
#include "inject/record/offload/tree.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static _Atomic bool has_reported; // OpenACC's runtime has told of a mapping
static _Atomic bool is_subscribed;

bool reports_have_come(void) { return has_reported; }

// Records a mapping that a runtime says it has made or removed, as if by the call in the table's `row`.
static void record_report(size_t row, const uint64_t *slot, enum record_type type, uint32_t device,
                          struct item item) {
  struct call call = call_without_arguments(&api_table[row], (void *)return_address_in(slot), slot);
  struct construct construct = {
      .call = &call, .device = device, .mode = MAPPING_REPORTED | MAPPING_UNSEEN_DIRECTIVES};
  if (type == EVENT_UNMAP) item.mode |= MAPPING_IF_PRESENT | MAPPING_IMPLICIT;
  offload_add(&construct, type, item);
}

// OpenACC's profiling interface.

enum { ACC_CREATE = 6, ACC_DELETE = 7 };
struct acc_data_event {
  int type, valid_bytes, construct, implicit;
  void *tool;
  const char *name;
  uint64_t bytes, host;
};

static void on_acc_data(void *where, const struct acc_data_event *data, void *api) {
  (void)where;
  (void)api;
  has_reported = true;
  bool is_created = data->type == ACC_CREATE;
  struct item item = {.address = data->host, .bytes = data->bytes, .name = data->name};
  if (!item.bytes) item.bytes = 1;
  // An intercepted routine has recorded its mapping already. The event only tells the model that reports
  // come.
  bool is_in_routine = call_in_progress(RETURN_SLOT) && self.outer.runtime == RUNTIME_OPENACC;
  if (is_created && is_in_routine) item.mode = MAPPING_UNCOUNTED;
  enum record_type type = is_created ? EVENT_MAP : EVENT_UNMAP;
  record_report(API_acc_prof_register, RETURN_SLOT, type, offload_openacc_device(), item);
}

static void subscribe(void (*add_callback)(int, void *, int)) {
  if (!add_callback || atomic_exchange(&is_subscribed, true)) return;
  add_callback(ACC_CREATE, on_acc_data, 0);
  add_callback(ACC_DELETE, on_acc_data, 0);
}

void reports_subscribe_openacc(const struct call *call) {
  static _Atomic(void *) cache;
  if (!is_subscribed) subscribe(binding_sibling(call->real, &cache, "acc_prof_register"));
}

// A program may use directives alone, so this cannot wait for a routine to be called.
__attribute__((constructor)) static void subscribe_at_start(void) {
  static _Atomic(void *) cache;
  int saved = binding_begin_lookups();
  void *add_callback = process_control() ? binding_symbol(RTLD_NEXT, "acc_prof_register") : NULL;
  binding_end_lookups(saved);
  // libgomp is left alone, since its directives are intercepted.
  if (add_callback && !binding_sibling(add_callback, &cache, "GOMP_PLUGIN_malloc")) subscribe(add_callback);
}

// OpenMP's tools interface. It names a removed mapping by its device address alone.

enum { OMPT_DATA_OPERATION = 34, OMPT_BEGIN = 1, OMPT_ALLOCATE = 1, OMPT_DELETE = 4, OMPT_ASYNC = 16 };
static struct tree device_blocks = TREE_INITIALIZER;

static struct tree_key key_of(int device, uint64_t address) {
  return (struct tree_key){device, address, address + 1};
}

static void remember_host_address(struct tree_key key, uint64_t host) {
  tree_lock(&device_blocks);
  struct tree_entry *earlier = tree_find(&device_blocks, key);
  if (earlier) tree_remove(&device_blocks, earlier);
  struct tree_entry *block = tree_add(&device_blocks, key);
  if (block) block->host = host;
  tree_unlock(&device_blocks);
}

// Returns the host address that was mapped to this device address, or 0, and forgets it.
static uint64_t take_host_address(struct tree_key key) {
  uint64_t host = 0;
  tree_lock(&device_blocks);
  struct tree_entry *block = tree_find(&device_blocks, key);
  if (block) {
    host = block->host;
    tree_remove(&device_blocks, block);
  }
  tree_unlock(&device_blocks);
  return host;
}

static void on_omp_data(int endpoint, void *task, void *target, void *id, int operation, uint64_t source,
                        int source_device, uint64_t destination, int destination_device, uint64_t bytes) {
  (void)task;
  (void)target;
  (void)id;
  if (call_in_progress(RETURN_SLOT)) return; // an intercepted call has recorded it already
  operation &= ~OMPT_ASYNC;
  if (operation == OMPT_ALLOCATE && endpoint != OMPT_BEGIN && source && destination) {
    remember_host_address(key_of(destination_device, destination), source);
    struct item item = {.address = source, .bytes = bytes};
    record_report(API_ompt_start_tool, RETURN_SLOT, EVENT_MAP, (uint32_t)destination_device, item);
  } else if (operation == OMPT_DELETE && (endpoint & OMPT_BEGIN)) {
    struct item item = {.address = take_host_address(key_of(source_device, source)), .bytes = 1};
    record_report(API_ompt_start_tool, RETURN_SLOT, EVENT_UNMAP, (uint32_t)source_device, item);
  }
}

// OMPT keeps the tool if this returns true. A result above 1 from ompt_set_callback means that it may be
// called.
static int start_tool(void *(*look_up)(const char *), int host, void *data) {
  (void)host;
  (void)data;
  int (*set_callback)(int, void *) = look_up("ompt_set_callback");
  return set_callback && set_callback(OMPT_DATA_OPERATION, on_omp_data) > 1;
}

static void stop_tool(void *data) { (void)data; }

static bool offloading_is_loaded(void) {
  char path[1024];
  for (size_t i = 0; objects_name(i, path, sizeof path); i++)
    if (strstr(path, "libomptarget") || strstr(path, "libnvomp") || strstr(path, "libcraymp")) return true;
  return false;
}

// There can be only one tool, so the user's own comes first. A program that cannot offload is left alone.
uint64_t on_ompt_start(struct call *call) {
  static struct {
    int (*start)(void *(*)(const char *), int, void *);
    void (*stop)(void *);
    uint64_t data;
  } tool = {start_tool, stop_tool, 0};
  uint64_t users_tool = call_real(call);
  if (users_tool || getenv("OMP_TOOL_LIBRARIES") || !offloading_is_loaded()) return users_tool;
  return (uintptr_t)&tool;
}
