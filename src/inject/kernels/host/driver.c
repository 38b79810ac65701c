#include "inject/kernels/host/driver.h"
#include "format/kernel_gaps.h"

#include <pthread.h>
#include <stdio.h>
#include <time.h>

typedef uint32_t any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t, uint64_t);

const struct recorder *recorder;

static any_function *_Atomic functions[DRIVER_FUNCTION_COUNT];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER, state = PTHREAD_MUTEX_INITIALIZER;
static int holders_capture_mode;

bool driver_connect(const struct checked_call *call) {
  static const struct {
    const char *name;
    bool needed;
  } rows[] = {
#define NEEDS(name, arguments) {#name, true},
#define WANTS(name, arguments) {#name, false},
#include "inject/kernels/host/driver.def"
  };
  static _Atomic enum { UNTRIED, CONNECTED, REFUSED } outcome;
  for (size_t i = 0; outcome == UNTRIED && i < DRIVER_FUNCTION_COUNT; i++) {
    functions[i] = (any_function *)recorder->sibling(call, rows[i].name);
    if (functions[i] || !rows[i].needed) continue;
    char why[128];
    snprintf(why, sizeof why, "the driver lacks %s", rows[i].name);
    report_unchecked(GAP_IN_KERNELS, ALL_KERNELS, why);
    outcome = REFUSED;
  }
  if (outcome == UNTRIED) outcome = CONNECTED;
  return outcome == CONNECTED;
}

uint32_t driver_call(enum driver_function function, const uint64_t *a) {
  any_function *real = functions[function];
  return real ? real(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10])
              : CUDA_ERROR_NOT_FOUND;
}

uint32_t driver_call_waiting(enum driver_function function, const uint64_t *arguments) {
  pthread_mutex_unlock(&state);
  uint32_t result = driver_call(function, arguments);
  pthread_mutex_lock(&state);
  return result;
}

int driver_relax_capture(void) {
  int mode = ABI_CAPTURE_RELAXED;
  return DRIVER(cuThreadExchangeStreamCaptureMode, WORD(&mode)) ? ABI_CAPTURE_RELAXED : mode;
}

void driver_restore_capture(int mode) {
  if (mode != ABI_CAPTURE_RELAXED) DRIVER(cuThreadExchangeStreamCaptureMode, WORD(&mode));
}

static void enter(void) {
  pthread_mutex_lock(&state);
  holders_capture_mode = driver_relax_capture();
}

void lock_take(void) {
  pthread_mutex_lock(&turn);
  enter();
}

bool lock_take_within(unsigned seconds) {
  bool taken = !pthread_mutex_timedlock(&turn, &(struct timespec){.tv_sec = time(NULL) + seconds});
  if (taken) enter();
  return taken;
}

void lock_give(void) {
  driver_restore_capture(holders_capture_mode);
  pthread_mutex_unlock(&state);
  pthread_mutex_unlock(&turn);
}

void lock_take_to_collect(void) { pthread_mutex_lock(&state); }
void lock_give_after_collecting(void) { pthread_mutex_unlock(&state); }

void report_unchecked(enum gap_reason reason, const char *what, const char *why) {
  struct gap_description gap = {.reason = reason, .what = what, .why = why};
  recorder->describe(DESCRIPTION(&gap));
}
