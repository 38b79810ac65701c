#include "inject/kernels/host/driver.h"

#include "format/kernel_gaps.h"
#include "inject/kernels/host/recovery.h"

#include <stdio.h>

// All the functions take integers and pointers only, so they can be called with more words than they read.
typedef uint32_t any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t, uint64_t);

static any_function *_Atomic functions[DRIVER_FUNCTION_COUNT];

// The lock is two mutexes. `turn` keeps the program's other threads out for the whole of an operation.
// `state` guards the data, and is let go during a wait so that faults can be collected.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;
static int holders_capture_mode;

// Gives the name of a function that is needed and missing, or NULL.
static const char *find_functions(const struct checked_call *call) {
  static const struct {
    const char *name;
    bool is_needed;
  } rows[] = {
#define NEEDS(name, arguments) {#name, true},
#define WANTS(name, arguments) {#name, false},
#include "inject/kernels/shadow/driver.def"
  };
  for (size_t i = 0; i < DRIVER_FUNCTION_COUNT; i++) {
    functions[i] = (any_function *)recorder->sibling(call, rows[i].name);
    if (!functions[i] && rows[i].is_needed) return rows[i].name;
  }
  return NULL;
}

// Threads may race to do this, and all get the same answer.
bool driver_connect(const struct checked_call *call) {
  static _Atomic enum { UNTRIED, CONNECTED, REFUSED } outcome;
  if (outcome != UNTRIED) return outcome == CONNECTED;
  const char *missing = find_functions(call);
  if (missing) {
    char why[128];
    snprintf(why, sizeof why, "the driver lacks %s", missing);
    report_unchecked(GAP_IN_KERNELS, ALL_KERNELS, why);
    outcome = REFUSED;
    return false;
  }
  recorder->log("kernel checker: connected to the driver");
  outcome = CONNECTED;
  return true;
}

uint32_t driver_call(enum driver_function function, const uint64_t *a) {
  any_function *real = functions[function];
  if (!real) return CUDA_ERROR_NOT_FOUND;
  return real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

// An attempt cannot be abandoned inside the driver, so it need not know that `state` is let go meanwhile.
uint32_t driver_call_waiting(enum driver_function function, const uint64_t *arguments) {
  pthread_mutex_unlock(&state);
  uint32_t result = driver_call(function, arguments);
  pthread_mutex_lock(&state);
  return result;
}

void driver_push_context(uint64_t handle) {
  DRIVER(cuCtxPushCurrent_v2, handle);
  recovery_attempt()->pushed_contexts++;
}

void driver_pop_context(void) {
  uint64_t popped;
  DRIVER(cuCtxPopCurrent_v2, WORD(&popped));
  recovery_attempt()->pushed_contexts--;
}

// Any cheap call that needs a context would do.
bool driver_has_live_context(void) {
  int least, greatest;
  return !DRIVER(cuCtxGetStreamPriorityRange, WORD(&least), WORD(&greatest));
}

int driver_version(void) {
  int version = 0;
  if (DRIVER(cuDriverGetVersion, WORD(&version))) return 0;
  return version;
}

int driver_relax_capture(void) {
  int mode = ABI_CAPTURE_RELAXED;
  if (DRIVER(cuThreadExchangeStreamCaptureMode, WORD(&mode))) return ABI_CAPTURE_RELAXED;
  if (mode != ABI_CAPTURE_RELAXED) {
    struct attempt *attempt = recovery_attempt();
    attempt->has_relaxed_capture = true;
    attempt->capture_mode = mode;
  }
  return mode;
}

void driver_restore_capture(int mode) {
  if (mode == ABI_CAPTURE_RELAXED) return;
  DRIVER(cuThreadExchangeStreamCaptureMode, WORD(&mode));
  recovery_attempt()->has_relaxed_capture = false;
}

void lock_take(void) {
  mutex_take(&turn);
  mutex_take(&state);
  holders_capture_mode = driver_relax_capture();
}

void lock_take_even_if_stopped(void) {
  mutex_take_even_if_stopped(&turn);
  mutex_take_even_if_stopped(&state);
  holders_capture_mode = driver_relax_capture();
}

bool lock_take_within(unsigned seconds) {
  if (!mutex_take_within(&turn, seconds)) return false;
  mutex_take(&state);
  holders_capture_mode = driver_relax_capture();
  return true;
}

void lock_give(void) {
  driver_restore_capture(holders_capture_mode);
  mutex_give(&state);
  mutex_give(&turn);
}

void lock_take_to_collect(void) { mutex_take(&state); }
void lock_give_after_collecting(void) { mutex_give(&state); }
