#include "inject/record/cuda/cupti.h"

#include "inject/record/core/call.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/profile/device_times.h"
#include "runtimes/cuda/cuda_abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { DOMAIN_RUNTIME_API = 2, SITE_ENTER = 0, FIRST_RUNTIME_ID = 2048 };
_Static_assert((int)API_COUNT < (int)FIRST_RUNTIME_ID, "the runtime's calls are numbered after the table's");

// The start of CUpti_CallbackData.
struct callback_data {
  int site;
  const char *function;
  const uint64_t *parameters;
  const int *result;
  const char *symbol;
  void *context;
  uint32_t context_id;
  uint64_t *correlation;
};

// The runtime's calls that release their first argument.
static const struct {
  const char *name, *type;
} releases[] = {
    {"cudaFree", "DEVICE_BLOCK"},
    {"cudaFreeAsync", "POOL_BLOCK"},
    {"cudaFreeHost", "PINNED_BLOCK"},
    {"cudaHostUnregister", "HOST_REGISTRATION"},
    {"cudaFreeArray", "ARRAY"},
    {"cudaFreeMipmappedArray", "MIPMAPPED_ARRAY"},
    {"cudaStreamDestroy", "STREAM"},
    {"cudaEventDestroy", "EVENT"},
    {"cudaGraphDestroy", "GRAPH"},
    {"cudaGraphExecDestroy", "EXECUTABLE_GRAPH"},
    {"cudaMemPoolDestroy", "MEMORY_POOL"},
    {"cudaIpcCloseMemHandle", "IPC_BLOCK"},
};

// The type of handle that this function of the CUDA runtime releases, or NULL.
static const char *released_type(const char *function) {
  size_t length = strcspn(function, "_"); // without _ptsz or a version
  for (size_t i = 0; i < sizeof releases / sizeof *releases; i++)
    if (!strncmp(function, releases[i].name, length) && !releases[i].name[length]) return releases[i].type;
  return NULL;
}

// False for the functions that repeat an earlier call's error, or return something other than a status.
static bool returns_own_status(const char *name) {
  if (strstr(name, "LastError") || strstr(name, "CreateChannelDesc")) return false;
  return strncmp(name, "cudaGetError", strlen("cudaGetError")) != 0;
}

// CUPTI calls this before and after each call of the CUDA runtime. It records the failures that the driver
// did not see.
static void on_runtime_call(void *unused, int domain, uint32_t id, const struct callback_data *data) {
  (void)unused;
  (void)domain;
  if (data->site == SITE_ENTER) {
    *data->correlation = self.failures;
    return;
  }
  bool driver_failed = *data->correlation != self.failures; // then it is on record already
  if (!data->result || driver_failed || id >= API_ID_LIMIT - FIRST_RUNTIME_ID) return;
  const char *name = data->function;
  if (!returns_own_status(name)) return;
  int status = *data->result;
  if (!status || status == CUDA_ERROR_NOT_READY || !spool_enter()) return;

  struct event event = {
      .head = {.type = EVENT_FAILURE, .api = (uint16_t)(FIRST_RUNTIME_ID + id), .result = (uint16_t)status}};
  if (call_in_progress(RETURN_SLOT)) event.head.flags = EVENT_NESTED;
  event.stack = stack_take(RETURN_SLOT);
  // A release after the runtime has shut down came too late, but it shows that the handle was not leaked.
  const char *type = released_type(name);
  if (type && status == CUDA_ERROR_DEINITIALIZED) {
    event.head.type = EVENT_RELEASE;
    event.release.handle = data->parameters[0];
  }
  spool_describe_api(event.head.api, name, runtime_table[RUNTIME_CUDART].id, type ? type : "", NULL);
  spool_add_event(&event);
  spool_leave();
}

// A copy that the program has loaded already comes before any other.
static void *load_cupti(void) {
  static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so",
                                      "/usr/local/cuda/lib64/libcupti.so",
                                      "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so"};
  static _Atomic(void *) real_dlopen;
  const char *chosen = getenv("GPUTALLY_CUPTI");
  if (chosen) return REAL(dlopen)(chosen, RTLD_LAZY);
  void *library = NULL;
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++)
    library = binding_pin_object(names[i]);
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++)
    library = REAL(dlopen)(names[i], RTLD_LAZY);
  return library;
}

// Returns NULL, or why CUPTI cannot be used. Subscribing also tells whether another tool has CUPTI. A profile
// needs no more of the subscription, and giving it up lets a profiler in the program start later.
static const char *subscribe_to(void *library, bool wants_errors) {
  const char *not_found = "libcupti was not found; name it in GPUTALLY_CUPTI";
  const char *refused = "CUPTI refused; another profiler may be using it";
  if (!library) return not_found;
  int (*subscribe)(void **, void *, void *) = binding_symbol(library, "cuptiSubscribe");
  int (*unsubscribe)(void *) = binding_symbol(library, "cuptiUnsubscribe");
  int (*enable)(uint32_t, void *, int) = binding_symbol(library, "cuptiEnableDomain");
  if (!subscribe || !unsubscribe || !enable) return not_found;

  void *subscriber;
  if (subscribe(&subscriber, on_runtime_call, NULL)) return refused;
  int status = wants_errors ? enable(1, subscriber, DOMAIN_RUNTIME_API) : unsubscribe(subscriber);
  return status ? refused : NULL;
}

void cupti_start(void) {
  static _Atomic bool tried;
  uint32_t options = process_control()->options;
  if (!(options & (RUN_ALL_API_ERRORS | RUN_PROFILE)) || atomic_exchange(&tried, true)) return;
  int saved = binding_begin_lookups();
  void *library = load_cupti();
  const char *why = subscribe_to(library, options & RUN_ALL_API_ERRORS);
  if (why && (options & RUN_ALL_API_ERRORS)) process_note_gap(GAP_NO_CUPTI, why, 0);
  if (!why && (options & RUN_PROFILE)) why = device_times_start(library);
  if (why && (options & RUN_PROFILE)) process_note_gap(GAP_NO_DEVICE_TIMES, why, 0);
  binding_end_lookups(saved);
}
