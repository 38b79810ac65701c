// Counts the driver's successful calls by name, as CUPTI sees them. The driver loads this through
// CUDA_INJECTION64_PATH. The counts live in a shared mapping of COUNTS_FILE, so the last destructor's count
// too.
#include <cupti.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROWS = 2048 };
static struct row {
  _Atomic uint64_t calls;
  char name[120];
} * rows;

static void count(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *argument) {
  (void)unused, (void)domain;
  const CUpti_CallbackData *data = argument;
  if (data->callbackSite != CUPTI_API_EXIT || id >= ROWS || *(const CUresult *)data->functionReturnValue)
    return;
  if (!rows[id].calls++) snprintf(rows[id].name, sizeof rows[id].name, "%s", data->functionName);
}

int InitializeInjection(void) {
  int file = open(getenv("COUNTS_FILE"), O_RDWR | O_CREAT, 0600);
  if (file < 0 || ftruncate(file, ROWS * sizeof *rows)) abort();
  rows = mmap(NULL, ROWS * sizeof *rows, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CUpti_SubscriberHandle subscriber;
  if (rows == MAP_FAILED || cuptiSubscribe(&subscriber, count, NULL) ||
      cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API))
    abort();
  return 1;
}
