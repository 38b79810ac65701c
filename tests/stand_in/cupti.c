// A STAND-IN for CUPTI, for tests on machines without a GPU. It is never installed.
//
// When it is flushed, it gives the same few activity records, whatever the program did.
#include "../../src/format/timing.h"
#include "../../src/inject/record/profile/activity_abi.h"

#include <stdlib.h>

enum { TAKEN = 39, NO_MORE = 12, HOST_TO_DEVICE = 1 };

union record {
  struct activity_kernel kernel;
  struct activity_transfer transfer;
};

static void (*request)(uint8_t **, size_t *, size_t *);
static void (*complete)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint64_t enabled;

int cuptiSubscribe(void) { return getenv("STAND_IN_CUPTI_IS_TAKEN") ? TAKEN : 0; }
int cuptiUnsubscribe(void) { return 0; }
int cuptiEnableDomain(void) { return 0; }

int cuptiActivityRegisterCallbacks(void *on_request, void *on_completion) {
  request = on_request;
  complete = on_completion;
  return 0;
}

int cuptiActivityEnable(int kind) {
  enabled |= 1ull << kind;
  return 0;
}

int cuptiActivityDisable(void) { return 0; }

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t bytes, union record **record) {
  *record = *record ? *record + 1 : (union record *)buffer;
  return (uint8_t *)*record < buffer + bytes ? 0 : NO_MORE;
}

int cuptiActivityFlushAll(void) {
  uint64_t now = timing_now();
  const union record records[] = {
      {.kernel = {ACTIVITY_KERNEL, .start = now, .end = now + 1000, .stream = 7, .name = "_Z4axpyPfi"}},
      {.kernel = {ACTIVITY_KERNEL, .start = now + 2000, .end = now + 7000, .stream = 7,
                  .name = "_Z4axpyPfi"}},
      {.kernel = {ACTIVITY_KERNEL, .start = now, .end = now + 2000, .stream = 13,
                  .name = "<b>\033[2J\xff\"odd"}},
      {.kernel = {ACTIVITY_KERNEL, .stream = 7, .name = "unfinished"}},
      {.transfer = {ACTIVITY_COPY, HOST_TO_DEVICE, .bytes = 50000, .start = now + 8000, .end = now + 13000,
                    .stream = 7}}};
  uint8_t *buffer;
  size_t size, most, count = 0;
  request(&buffer, &size, &most);
  for (size_t i = 0; i < sizeof records / sizeof *records; i++)
    if (enabled >> records[i].kernel.kind & 1) ((union record *)buffer)[count++] = records[i];
  complete(NULL, 0, buffer, size, count * sizeof *records);
  return 0;
}
