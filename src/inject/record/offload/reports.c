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

static _Atomic bool reported, subscribed;
bool reports_have_come(void) { return reported; }

static void record(size_t row, const uint64_t *slot, enum record_type type, uint32_t device,
                   struct item item) {
  struct call call = call_without_arguments(&api_table[row], (void *)return_address_in(slot), slot);
  struct construct construct = {&call, device, 0, MAPPING_REPORTED | MAPPING_UNSEEN_DIRECTIVES};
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
  (void)where, (void)api;
  reported = true;
  bool is_ours = call_in_progress(RETURN_SLOT) && self.outer.runtime == RUNTIME_OPENACC;
  // The routine has made this mapping already. The event only tells the model that reports do come.
  uint32_t mode = data->type == ACC_CREATE && is_ours ? MAPPING_UNCOUNTED : 0;
  struct item item = {data->host, data->bytes ? data->bytes : 1, mode, data->name};
  record(API_acc_prof_register, RETURN_SLOT, data->type == ACC_CREATE ? EVENT_MAP : EVENT_UNMAP,
         offload_openacc_device(), item);
}

static void subscribe(void (*add_callback)(int, void *, int)) {
  if (!add_callback || atomic_exchange(&subscribed, true)) return;
  add_callback(ACC_CREATE, on_acc_data, 0);
  add_callback(ACC_DELETE, on_acc_data, 0);
}

void reports_subscribe_openacc(const struct call *call) {
  static _Atomic(void *) cache;
  if (!subscribed) subscribe(binding_sibling(call->real, &cache, "acc_prof_register"));
}

// A program may use directives alone, so this cannot wait for a routine to be called.
__attribute__((constructor)) static void subscribe_at_start(void) {
  static _Atomic(void *) cache;
  int saved = binding_begin_lookups();
  void *add_callback = process_control() ? binding_symbol(RTLD_NEXT, "acc_prof_register") : NULL;
  binding_end_lookups(saved);
  if (add_callback && !binding_sibling(add_callback, &cache, "GOMP_PLUGIN_malloc")) subscribe(add_callback);
}

// OpenMP's tools interface. It names a removed mapping by its device address alone.

enum { OMPT_DATA_OPERATION = 34, OMPT_BEGIN = 1, OMPT_ALLOCATE = 1, OMPT_DELETE = 4, OMPT_ASYNC = 16 };
static struct tree device_blocks = TREE_INITIALIZER;

static void on_omp_data(int endpoint, void *task, void *target, void *id, int operation, uint64_t source,
                        int source_device, uint64_t destination, int destination_device, uint64_t bytes) {
  (void)task, (void)target, (void)id;
  operation &= ~OMPT_ASYNC;
  bool maps = operation == OMPT_ALLOCATE && endpoint != OMPT_BEGIN && source && destination;
  bool unmaps = operation == OMPT_DELETE && (endpoint & OMPT_BEGIN);
  if ((!maps && !unmaps) || call_in_progress(RETURN_SLOT)) return;
  uint64_t start = maps ? destination : source;
  struct tree_key key = {maps ? destination_device : source_device, start, start + 1};
  tree_lock(&device_blocks);
  struct tree_entry *block = tree_find(&device_blocks, key);
  struct item item = {maps ? source : block ? block->host : 0, maps ? bytes : 1, 0, NULL};
  if (block) tree_remove(&device_blocks, block);
  block = maps ? tree_add(&device_blocks, key) : NULL;
  if (block) block->host = source;
  tree_unlock(&device_blocks);
  record(API_ompt_start_tool, RETURN_SLOT, maps ? EVENT_MAP : EVENT_UNMAP, (uint32_t)key.device, item);
}

static int start_tool(void *(*look_up)(const char *), int host, void *data) {
  (void)host, (void)data;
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
  uint64_t other = call_real(call);
  return other || getenv("OMP_TOOL_LIBRARIES") || !offloading_is_loaded() ? other : (uintptr_t)&tool;
}
