// Uses CUPTI's activity records itself, from before the driver starts or, with an argument, from after.
#include <stdint.h>
#include <stdio.h>

int cuInit(unsigned flags), cuptiActivityRegisterCallbacks(void *, void *), cuptiActivityFlushAll(int);

static _Alignas(8) uint8_t space[4096];

static void give(uint8_t **buffer, size_t *bytes) { *buffer = space, *bytes = sizeof space; }
static void take(void *context, uint32_t stream, const uint8_t *buffer) {
  (void)context, (void)stream;
  puts(buffer == space ? "our buffer" : "another's buffer");
}

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) cuInit(0);
  cuptiActivityRegisterCallbacks(give, take);
  return cuInit(0) || cuptiActivityFlushAll(0);
}
