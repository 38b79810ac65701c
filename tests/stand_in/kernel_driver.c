// A STAND-IN for the CUDA driver, for testing the host's half of --kernels without a GPU. It is never
// installed.
//
// It has 512 MiB of memory, which is the host's, and it compiles and runs nothing. It prints what it is asked
// to load, and refuses an image that holds the text in the REFUSE variable. A kernel named "scribble" zeroes
// a byte, as scribble(char *p, long i) would. With TRAP_AFTER set, it is a checked kernel that traps while it
// logs that store as a fault, after the entry's "time", "early key" or "key".
#include "../../src/format/kernel_fault.h"
#include "../../src/inject/kernels/shadow/protocol.h"

#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_PTX = 218, ILLEGAL_INSTRUCTION = 715 };
enum { DEVICE_BYTES = 1 << 29, ARENA_BYTES = 1 << 30, PAGE_BYTES = 1 << 21, MOST_BLOCKS = 256 };
enum { MAJOR_VERSION = 75, MOST_THREADS = 0, INPUT_PTX = 1 };
static char *arena, *fault_log, state[64], scribble, other;
static int trap;
static size_t used, available = DEVICE_BYTES, block_count;
static struct {
  void *start;
  size_t bytes;
} blocks[MOST_BLOCKS];

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUCCEEDS(name)                                                                                       \
  int name(void) { return 0; }
#define GIVES(name, type, value)                                                                             \
  int name(type *result) { return *result = (type)(value), 0; }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
SUCCEEDS(cuInit) SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuThreadExchangeStreamCaptureMode) SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamIsCapturing) SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventDestroy_v2) SUCCEEDS(cuMemFreeHost)
SUCCEEDS(cuMemHostGetDevicePointer_v2) SUCCEEDS(cuPointerGetAttribute)
SUCCEEDS(cuModuleUnload) SUCCEEDS(cuLinkAddFile_v2) SUCCEEDS(cuLinkDestroy)
GIVES(cuDriverGetVersion, int, 13000) GIVES(cuDeviceGetCount, int, 1) GIVES(cuCtxGetDevice, int, 0)
GIVES(cuCtxGetStreamPriorityRange, int, 0) GIVES(cuDevicePrimaryCtxRetain, void *, &other)
GIVES(cuCtxGetCurrent, void *, &other) GIVES(cuStreamCreateWithPriority, void *, &other)
GIVES(cuEventCreate, void *, &other) GIVES(cuModuleGetGlobal_v2, void *, state)
int cuDeviceGetAttribute(int *value, int attribute) { return *value = attribute == MAJOR_VERSION ? 9 : 0, 0; }
// clang-format on

int cuCtxSynchronize(void) { return trap; }
int cuMemHostRegister_v2(char *memory) { return fault_log = memory, 0; }

int cuFuncGetAttribute(int *value, int attribute) {
  return *value = attribute == MOST_THREADS ? 512 : 100, 0;
}

int cuMemAlloc_v2(void **block, size_t bytes) {
  size_t step = bytes < PAGE_BYTES / 2 ? 512 : PAGE_BYTES;
  if (!arena) arena = aligned_alloc(PAGE_BYTES, ARENA_BYTES);
  used = (used + step - 1) / step * step;
  if (bytes > available || bytes > ARENA_BYTES - used || block_count == MOST_BLOCKS) return OUT_OF_MEMORY;
  blocks[block_count].start = *block = arena + used;
  blocks[block_count++].bytes = bytes;
  used += bytes;
  available -= bytes;
  return 0;
}

int cuMemFree_v2(void *block) {
  for (size_t i = 0; i < block_count; i++)
    if (blocks[i].start == block) {
      available += blocks[i].bytes;
      blocks[i] = blocks[--block_count];
      return 0;
    }
  return INVALID_VALUE;
}

int cuMemGetInfo_v2(size_t *left, size_t *total) { return *left = available, *total = DEVICE_BYTES, 0; }

int cuMemsetD8Async(void *to, int value, size_t bytes) { return memset(to, value, bytes), 0; }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }

int cuModuleLoadDataEx(void **module, const char *image) {
  const char *refused = getenv("REFUSE"), *limit = strstr(image, ".maxnreg");
  *module = state + rand() % sizeof state; // NOLINT(cert-msc30-c,cert-msc50-cpp)
  if (strstr(image, "gputally_paint")) return 0;
  if (refused && strstr(image, refused)) return puts("refused"), INVALID_PTX;
  printf("loaded %.*s\n", limit ? (int)strlen(".maxnreg 128") : 8, limit ? limit : "as it is");
  return 0;
}
int cuModuleLoadData(void **module, const char *image) { return cuModuleLoadDataEx(module, image); }
int cuModuleLoad(void **module, const char *path) { return cuModuleLoadDataEx(module, path); }

// A link gives a bare ELF header, which differs with the inputs.
static Elf64_Ehdr linked;

int cuLinkCreate_v2(unsigned count, void *options, void *values, void **link) {
  (void)count, (void)options, (void)values;
  linked = (Elf64_Ehdr){{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64}, .e_shoff = sizeof linked};
  return *link = &linked, 0;
}

int cuLinkAddData_v2(Elf64_Ehdr *link, int type, const char *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) link->e_entry = link->e_entry * 31 + (unsigned char)data[i];
  printf("linked type %d%s\n", type, type == INPUT_PTX && strstr(data, "__gputally") ? " with checks" : "");
  return 0;
}

int cuLinkComplete(void *link, void **cubin, size_t *bytes) {
  return *cubin = link, *bytes = sizeof linked, 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  *function = strcmp(name, "scribble") ? &other : &scribble;
  return module ? 0 : INVALID_VALUE;
}

int cuFuncGetParamInfo(void *function, size_t index, size_t *offset, size_t *bytes) {
  *offset = 8 * index;
  *bytes = 8;
  return function == &scribble && index < 2 ? 0 : INVALID_VALUE;
}

static void trap_while_logging(const char *address, const char *last_stored) {
  uint32_t key;
  memcpy(&key, state + STATE_FIRST_SITE, sizeof key);
  key = key * 16 + FAULT_CODE_OUTSIDE_BLOCK;
  memcpy(fault_log + ENTRY_ADDRESS, (const void *)&address, sizeof address);
  if (strstr(last_stored, "key")) memcpy(fault_log + ENTRY_EARLY_KEY, &key, sizeof key);
  if (!strcmp(last_stored, "key")) memcpy(fault_log + ENTRY_KEY, &key, sizeof key);
  trap = ILLEGAL_INSTRUCTION;
}

int cuLaunchKernel(void *function, int a, int b, int c, int d, int e, int f, int g, void *stream,
                   void **arguments) {
  (void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g, (void)stream;
  if (function != &scribble) return 0;
  char *address = *(char **)arguments[0] + *(long *)arguments[1];
  const char *last_stored = getenv("TRAP_AFTER");
  if (last_stored)
    trap_while_logging(address, last_stored);
  else
    *address = 0;
  return 0;
}
