#include "inject/kernels/host/wild_accesses.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

bool address_is_known_to_driver(uint64_t address) {
  int type;
  return !DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, address);
}

static bool can_devices_reach_host_memory(void) {
  int count = 0;
  DRIVER(cuDeviceGetCount, WORD(&count));
  for (int device = 0; device < count; device++) {
    int can = 0;
    if (DRIVER(cuDeviceGetAttribute, WORD(&can), ABI_DEVICE_REACHES_PAGEABLE, (uint64_t)device) || can)
      return true;
  }
  return false;
}

// The addresses that the driver has only set aside are listed too, but without access.
static bool may_be_host_memory(uint64_t address) {
  FILE *maps = fopen("/proc/self/maps", "re");
  if (!maps) return true;
  bool is_readable = false;
  uint64_t start, end;
  char access;
  // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers
  while (fscanf(maps, "%" SCNx64 "-%" SCNx64 " %c%*[^\n]", &start, &end, &access) == 3)
    if (address >= start && address < end) is_readable = access == 'r';
  fclose(maps);
  return is_readable;
}

bool address_may_be_valid(uint64_t address) {
  if (address_is_known_to_driver(address)) return true;
  unsigned char is_resident;
  void *page = (void *)round_down(address, (uint64_t)getpagesize());
  return can_devices_reach_host_memory() && !mincore(page, 1, &is_resident);
}

// The checker's allocations have some room before and after what it uses of them.
static bool is_checkers_own(const struct shadow *shadow, uint64_t address) {
  if (shadow_owns(shadow, address) || address - shadow->log_on_device < LOG_BYTES) return true;
  uint64_t start = 0;
  uint64_t bytes = 0;
  if (DRIVER(cuPointerGetAttribute, WORD(&start), ABI_POINTER_RANGE_START, address)) return false;
  if (DRIVER(cuPointerGetAttribute, WORD(&bytes), ABI_POINTER_RANGE_SIZE, address)) return false;
  return start && shadow_owns(shadow, start + bytes / 2);
}

// Whose the address may be, or NULL if it is nothing that the program could mean.
static const char *possible_owner(const struct context *context, uint64_t address) {
  if (is_checkers_own(&context->shadow, address)) return NULL;
  if (address_is_known_to_driver(address)) return "the driver's";
  if (can_devices_reach_host_memory() && may_be_host_memory(address)) return "the host's";
  return NULL;
}

void wild_accesses_answer(struct context *context) {
  for (size_t i = 0; i < QUESTION_COUNT; i++) {
    struct log_question *question = &context->shadow.log->questions[i];
    if (!question->address || question->answer) continue;
    const char *owner = possible_owner(context, question->address);
    question->answer = owner ? ANSWER_MAY_BE_VALID : ANSWER_WILD;
    recorder->log("kernel checker: a kernel left its block for address 0x%" PRIx64 ", which is %s",
                  question->address, owner ? owner : "wild");
  }
}
