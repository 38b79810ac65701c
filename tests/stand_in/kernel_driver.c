// A STAND-IN for the CUDA driver, for testing the host's half of --kernels without a GPU. It is never
// installed.
//
// It is an sm_90 unless ARCHITECTURE gives another number. It has 512 MiB of memory, which is the host's, and
// it compiles nothing. It prints what it is asked to load, and refuses an image that holds the text in the
// REFUSE variable. Its compiler is ptx_compiler.c. A kernel named "scribble" zeroes a byte, as scribble(char
// *p, long i) would. With TRAP_AFTER set, it is a checked kernel that traps while it logs that store as a
// fault, after the entry's "time", "early key" or "key". The program's other kernels, and its copies and
// fills, do nothing.
//
// The stand_in_ functions let a test read the shadow and log faults as a kernel would. With JOURNAL set, the
// calls that matter to the device are written to that file, one to a line.
#pragma GCC optimize("O1") // it paints the shadows of large allocations

#ifndef _GNU_SOURCE
#define _GNU_SOURCE // for memmem
#endif
#include "shadow_kernels.h"
#include "traced_launches.h"

#include <elf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_PTX = 218, NOT_FOUND = 500, ILLEGAL_INSTRUCTION = 715 };
enum { DEVICE_BYTES = 1 << 29, ARENA_BYTES = 1 << 30, PAGE_BYTES = 1 << 21 };
enum { SMALL_AREA_BYTES = 64 << 20 }; // small allocations lie together, at the start of the arena
enum { MOST_ALLOCATIONS = 1 << 14, MOST_MODULES = 256, MOST_FUNCTIONS = 1024 };
enum {
  MAJOR_VERSION = 75,
  MINOR_VERSION = 76,
  ERROR_LOG_BYTES = 6,
  MEMORY_TYPE = 2,
  IS_MANAGED = 8,
  RANGE_SIZE = 12
};
enum { HOST_MEMORY = 1, DEVICE_MEMORY = 2 };
enum { MANAGED_POOL = 1, HOST_POOL = 2, NOT_READY = 600 };
enum { CONTEXT = 0x100, CHECKERS_STREAM = 0x200, EVENT = 0x300, CAPTURED_GRAPH = 0x400 };

struct allocation {
  char *start;
  size_t bytes;
  int type;
  int pool;
};

struct module {
  uint64_t state[STATE_WORDS];
  char *text;
  struct module *library; // that it is a part of, which then has its state and text
};

struct function {
  struct module *module;
  char name[256];
};

static char *arena;
static size_t small_end, large_end = SMALL_AREA_BYTES, unshared_available = DEVICE_BYTES;
static size_t *available = &unshared_available; // on the device
static struct allocation allocations[MOST_ALLOCATIONS];
static struct module modules[MOST_MODULES], *checkers_module;
static struct function functions[MOST_FUNCTIONS];
static size_t allocation_count, module_count, function_count;
static uint64_t capturing_stream;

// Tests read and set these.
bool stand_in_keeps_shadow;       // whether the checker's own kernels do their work
int stand_in_trap;                // what every wait then returns
bool stand_in_holds_streams;      // none is then ever done, if it is asked
bool stand_in_holds_events;       // none then happens
uint64_t stand_in_refused_stream; // copies to the device fail in this one
int stand_in_thread_count;        // how many threads the device keeps a stack for
int stand_in_pushed_contexts, stand_in_capture_mode;

__attribute__((format(printf, 1, 2))) static int note(const char *format, ...) {
  static FILE *journal;
  if (!journal && getenv("JOURNAL")) journal = fopen(getenv("JOURNAL"), "a");
  if (!journal) return 0;
  va_list arguments;
  va_start(arguments, format);
  vfprintf(journal, format, arguments);
  va_end(arguments);
  fputc('\n', journal);
  fflush(journal);
  return 0;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUCCEEDS(name)                                                                                       \
  int name(void) { return note(#name); }
#define GIVES(name, type, value)                                                                             \
  int name(type *result) {                                                                                   \
    *result = (type)(value);                                                                                 \
    return 0;                                                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
SUCCEEDS(cuInit) SUCCEEDS(cuDevicePrimaryCtxRelease_v2) SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuLibraryUnload) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuLinkAddFile_v2) SUCCEEDS(cuLinkDestroy)
SUCCEEDS(cuMemcpy) SUCCEEDS(cuMemcpyAsync) SUCCEEDS(cuMemcpyPeer) SUCCEEDS(cuMemcpyPeerAsync)
SUCCEEDS(cuMemcpyHtoD_v2) SUCCEEDS(cuMemcpyHtoD_v2_ptds) SUCCEEDS(cuMemcpyDtoH_v2) SUCCEEDS(cuMemcpyDtoD_v2)
SUCCEEDS(cuMemcpyDtoDAsync_v2) SUCCEEDS(cuMemcpyDtoA_v2) SUCCEEDS(cuMemcpyAtoD_v2)
SUCCEEDS(cuMemcpy2D_v2) SUCCEEDS(cuMemcpy2DUnaligned_v2) SUCCEEDS(cuMemcpy2DAsync_v2)
SUCCEEDS(cuMemcpy3D_v2) SUCCEEDS(cuMemcpy3DAsync_v2) SUCCEEDS(cuMemcpy3DPeer) SUCCEEDS(cuMemcpy3DPeerAsync)
SUCCEEDS(cuMemcpyBatchAsync) SUCCEEDS(cuMemcpyBatchAsync_v2) SUCCEEDS(cuMemcpy3DBatchAsync_v2)
SUCCEEDS(cuMemsetD8_v2) SUCCEEDS(cuMemsetD16_v2) SUCCEEDS(cuMemsetD32_v2)
SUCCEEDS(cuMemsetD16Async) SUCCEEDS(cuMemsetD32Async)
SUCCEEDS(cuMemsetD2D8_v2) SUCCEEDS(cuMemsetD2D16_v2) SUCCEEDS(cuMemsetD2D32_v2)
SUCCEEDS(cuMemsetD2D8Async) SUCCEEDS(cuMemsetD2D16Async) SUCCEEDS(cuMemsetD2D32Async)
SUCCEEDS(cuStreamWriteValue32_v2) SUCCEEDS(cuStreamWriteValue64_v2) SUCCEEDS(cuStreamBatchMemOp_v2)
SUCCEEDS(cuGraphAddMemcpyNode) SUCCEEDS(cuGraphAddMemsetNode) SUCCEEDS(cuGraphAddKernelNode_v2)
SUCCEEDS(cuGraphAddNode) SUCCEEDS(cuGraphLaunch) SUCCEEDS(cuLaunchKernelEx)
SUCCEEDS(cuCtxSetFlags) SUCCEEDS(cuStreamWaitValue32_v2) SUCCEEDS(cuGreenCtxCreate) SUCCEEDS(cuCtxEnablePeerAccess)
GIVES(cuDriverGetVersion, int, 13000) GIVES(cuDeviceGetCount, int, 1) GIVES(cuCtxGetDevice, int, 0)
GIVES(cuCtxGetStreamPriorityRange, int, 0) GIVES(cuDevicePrimaryCtxRetain, uint64_t, CONTEXT)
GIVES(cuCtxGetCurrent, uint64_t, CONTEXT) GIVES(cuStreamCreateWithPriority, uint64_t, CHECKERS_STREAM)
GIVES(cuEventCreate, uint64_t, EVENT)
    // clang-format on

    int cuDeviceGetAttribute(int *value, int attribute) {
  enum { PROCESSORS = 16, THREADS_OF_A_PROCESSOR = 39, REACHES_PAGEABLE_MEMORY = 88 };
  *value = attribute == PROCESSORS || attribute == REACHES_PAGEABLE_MEMORY;
  const char *chosen = getenv("ARCHITECTURE");
  long architecture = chosen ? strtol(chosen, NULL, 10) : 90;
  if (attribute == MAJOR_VERSION) *value = (int)(architecture / 10);
  if (attribute == MINOR_VERSION) *value = (int)(architecture % 10);
  if (attribute == THREADS_OF_A_PROCESSOR) *value = stand_in_thread_count;
  return 0;
}

// Contexts and streams

int cuCtxPushCurrent_v2(void) {
  __atomic_add_fetch(&stand_in_pushed_contexts, 1, __ATOMIC_SEQ_CST);
  return note("push");
}

int cuCtxPopCurrent_v2(void) {
  __atomic_sub_fetch(&stand_in_pushed_contexts, 1, __ATOMIC_SEQ_CST);
  return note("pop");
}

int cuDevicePrimaryCtxReset_v2(void) {
  allocation_count = 0;
  *available = DEVICE_BYTES;
  small_end = 0; // so that addresses are used again
  large_end = SMALL_AREA_BYTES;
  return note("reset");
}

static size_t stack_limit = 1024;

int cuCtxGetLimit(size_t *value, int limit) {
  enum { HEAP_LIMIT = 2, HEAP_BYTES = 8 << 20 };
  *value = limit == HEAP_LIMIT ? HEAP_BYTES : stack_limit;
  return 0;
}

int cuCtxSetLimit(int limit, size_t value) {
  if (value > 512 << 10) return INVALID_VALUE;
  size_t room = *available + stack_limit * (size_t)stand_in_thread_count;
  if (value * (size_t)stand_in_thread_count > room) return OUT_OF_MEMORY;
  *available = room - value * (size_t)stand_in_thread_count;
  stack_limit = value;
  return note("limit %d %zu", limit, value);
}

// The stream of this number belongs to a second context.
int cuStreamGetCtx(uint64_t stream, uint64_t *context) {
  *context = stream == 0xf0e1 ? CONTEXT + 1 : CONTEXT;
  return 0;
}

int cuCtxSynchronize(void) {
  note("wait");
  return stand_in_trap;
}

int cuEventQuery(void) { return stand_in_holds_events ? NOT_READY : stand_in_trap; }
int cuStreamQuery(uint64_t stream) { return stand_in_holds_streams ? NOT_READY : note("wait %#lx", stream); }
int cuStreamSynchronize(uint64_t stream) { return note("wait %#lx", stream); }

int cuThreadExchangeStreamCaptureMode(int *mode) {
  *mode = __atomic_exchange_n(&stand_in_capture_mode, *mode, __ATOMIC_SEQ_CST);
  return 0;
}

int cuStreamBeginCapture_v2(uint64_t stream) {
  capturing_stream = stream;
  return 0;
}

int cuStreamEndCapture(void) {
  capturing_stream = 0;
  return 0;
}

int cuStreamIsCapturing(uint64_t stream, int *status) {
  *status = capturing_stream && stream == capturing_stream;
  return 0;
}

// Like an older driver, it answers this and cuFuncGetParamInfo only if a test asks for that.
int cuStreamGetCaptureInfo_v2(uint64_t stream, int *status, uint64_t *id, uint64_t *graph) {
  if (!getenv("TELLS_ALL")) return NOT_FOUND;
  *id = *graph = CAPTURED_GRAPH;
  return cuStreamIsCapturing(stream, status);
}

// Memory

static int allocate(void **start, size_t bytes, int type) {
  if (!arena) { // at the same address in every run, so that journals can be compared
    char *mapped = mmap((void *)0x2000000000, ARENA_BYTES + PAGE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    arena = mapped + -(uintptr_t)mapped % PAGE_BYTES;
  }
  bool is_small = bytes < PAGE_BYTES / 2 && small_end + bytes < SMALL_AREA_BYTES;
  size_t *end = is_small ? &small_end : &large_end;
  size_t step = is_small ? 512 : PAGE_BYTES;
  size_t offset = (*end + step - 1) / step * step;
  if (bytes > *available || bytes > ARENA_BYTES - offset || allocation_count == MOST_ALLOCATIONS)
    return OUT_OF_MEMORY;
  *start = arena + offset;
  allocations[allocation_count++] = (struct allocation){.start = *start, .bytes = bytes, .type = type};
  *end = offset + bytes;
  *available -= bytes;
  return note("allocate %p %zu", *start, bytes);
}

static struct allocation *allocation_at(const char *address) {
  for (struct allocation *each = allocations; each < allocations + allocation_count; each++)
    if (address >= each->start && address < each->start + each->bytes) return each;
  return NULL;
}

int cuMemAlloc_v2(void **start, size_t bytes) { return allocate(start, bytes, DEVICE_MEMORY); }
int cuMemAllocAsync(void **start, size_t bytes) { return allocate(start, bytes, DEVICE_MEMORY); }
int cuMemAllocManaged(void **start, size_t bytes) { return allocate(start, bytes, DEVICE_MEMORY); }
int cuMemAllocHost_v2(void **start, size_t bytes) { return allocate(start, bytes, HOST_MEMORY); }

int cuMemAllocFromPoolAsync(void **start, size_t bytes, int pool) {
  int result = allocate(start, bytes, DEVICE_MEMORY);
  if (!result) allocation_at(*start)->pool = pool;
  return result;
}

int cuMemAllocPitch_v2(void **start, size_t *pitch, size_t width, size_t rows) {
  *pitch = (width + 511) / 512 * 512;
  return allocate(start, *pitch * rows, DEVICE_MEMORY);
}

static int release(char *start, int type) {
  struct allocation *allocation = allocation_at(start);
  if (!allocation || allocation->start != start || allocation->type != type) return INVALID_VALUE;
  *available += allocation->bytes;
  if (start + allocation->bytes == arena + large_end) large_end -= allocation->bytes;
  *allocation = allocations[--allocation_count];
  return note("free %p", (void *)start);
}

int cuMemFree_v2(char *start) { return release(start, DEVICE_MEMORY); }
int cuMemFreeAsync(char *start) { return release(start, DEVICE_MEMORY); }
int cuMemFreeHost(char *start) { return release(start, HOST_MEMORY); }

// An import is a copy, at another address.
struct ipc_handle {
  char *start;
  char reserved[56];
};

int cuIpcGetMemHandle(struct ipc_handle *handle, char *start) {
  handle->start = start;
  return 0;
}

int cuIpcOpenMemHandle_v2(void **start, struct ipc_handle handle) {
  size_t bytes = allocation_at(handle.start)->bytes;
  int result = allocate(start, bytes, DEVICE_MEMORY);
  if (!result) memcpy(*start, handle.start, bytes);
  return result;
}

int cuIpcCloseMemHandle(char *start) { return release(start, DEVICE_MEMORY); }

// Processes share a device by counting its free memory in one place.
void stand_in_share_device(size_t *count) {
  *count -= DEVICE_BYTES - *available;
  available = count;
}

int cuMemGetInfo_v2(size_t *left, size_t *total) {
  *left = *available;
  *total = DEVICE_BYTES;
  return 0;
}

int cuMemGetAddressRange_v2(char **start, size_t *bytes, const char *address) {
  const struct allocation *allocation = allocation_at(address);
  if (!allocation) return NOT_FOUND;
  *start = allocation->start;
  *bytes = allocation->bytes;
  return 0;
}

int cuPointerGetAttribute(void *value, int attribute, const char *address) {
  const struct allocation *allocation = allocation_at(address);
  if (!allocation) return INVALID_VALUE;
  if (attribute == MEMORY_TYPE)
    *(int *)value = allocation->pool == HOST_POOL ? HOST_MEMORY : allocation->type;
  if (attribute == IS_MANAGED) *(int *)value = allocation->pool == MANAGED_POOL;
  if (attribute == RANGE_SIZE) *(size_t *)value = allocation->bytes;
  return 0;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, const char *address) {
  for (unsigned i = 0; i < count; i++) cuPointerGetAttribute(values[i], attributes[i], address);
  return 0;
}

int cuMemHostGetDevicePointer_v2(void **on_device, void *on_host) {
  *on_device = on_host;
  return 0;
}

// The driver refuses a range that leaves its allocation, even if another follows at once.
static bool leaves_allocation(const char *start, size_t bytes) {
  const struct allocation *allocation = allocation_at(start);
  return allocation && start + bytes > allocation->start + allocation->bytes;
}

int cuMemsetD8Async(void *to, int value, size_t bytes, uint64_t stream) {
  if (leaves_allocation(to, bytes)) return INVALID_VALUE;
  memset(to, value, bytes);
  return note("fill %#lx %p %d %zu", stream, to, value, bytes);
}

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t bytes, uint64_t stream) {
  if (leaves_allocation(to, bytes) || (stream && stream == stand_in_refused_stream)) return INVALID_VALUE;
  memcpy(to, from, bytes);
  return note("upload %#lx %p %zu", stream, allocation_at(to) ? (void *)to : NULL, bytes);
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, uint64_t stream) {
  if (leaves_allocation(from, bytes)) return INVALID_VALUE;
  memcpy(to, from, bytes);
  return note("download %#lx %p %zu", stream, from, bytes);
}

// Code

// The manifest of a cubin that has been patched, or NULL.
static const char *manifest_in_cubin(const char *image) {
  static const char heading[] = "// gputally manifest";
  if (strncmp(image, ELFMAG, SELFMAG) != 0) return NULL;
  Elf64_Ehdr header;
  memcpy(&header, image, sizeof header);
  size_t sections_end = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
  size_t segments_end = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
  return memmem(image, sections_end > segments_end ? sections_end : segments_end, heading, strlen(heading));
}

static int load(struct module **module, const char *image) {
  const char *refused = getenv("REFUSE");
  const char *manifest = manifest_in_cubin(image);
  if (manifest) image = manifest;
  bool is_checkers = strstr(image, "gputally_paint");
  if (!is_checkers && refused && strstr(image, refused)) {
    puts("refused");
    return INVALID_PTX;
  }
  *module = &modules[module_count++ % MOST_MODULES];
  free((*module)->text);
  **module = (struct module){.text = strdup(image)};
  const char *limit = strstr(image, ".maxnreg");
  if (is_checkers)
    checkers_module = *module;
  else if (manifest)
    puts("loaded patched");
  else if (limit)
    printf("loaded .maxnreg %ld\n", strtol(limit + strlen(".maxnreg"), NULL, 10));
  else
    puts("loaded as it is");
  return note("load");
}
int cuModuleLoadData(struct module **module, const char *image) { return load(module, image); }
int cuModuleLoad(struct module **module, const char *path) { return load(module, path); }

// The size of a log is also a result: how much was written to it.
static void take_options(unsigned count, const int *names, uint64_t *values) {
  for (unsigned i = 0; i < count; i++) {
    note("option %d", names[i]);
    if (names[i] == ERROR_LOG_BYTES) values[i] = 0;
  }
}

int cuModuleLoadDataEx(struct module **module, const char *image, unsigned count, const int *names,
                       uint64_t *values) {
  take_options(count, names, values);
  return load(module, image);
}

// A library has one module, which follows it.
int cuLibraryLoadData(struct module **library, const char *image, const int *names, uint64_t *values,
                      unsigned count, uint64_t own_names, uint64_t own_values, unsigned own_count) {
  take_options(count, names, values);
  note("library %#lx %#lx %u", own_names, own_values, own_count);
  int result = load(library, image);
  if (!result) module_count++;
  return result;
}

int cuLibraryGetModule(struct module **module, struct module *library) {
  *module = library + 1;
  (*module)->library = library;
  return 0;
}

int cuModuleGetGlobal_v2(void **address, size_t *bytes, struct module *module) {
  *address = module->library ? module->library->state : module->state;
  if (bytes) *bytes = sizeof module->state;
  return 0;
}

int cuLibraryGetGlobal(void **address, size_t *bytes, struct module *library) {
  return cuModuleGetGlobal_v2(address, bytes, library);
}

// A link gives a bare ELF header, which differs with the inputs.
static Elf64_Ehdr linked;

int cuLinkCreate_v2(unsigned count, void *options, void *values, void **link) {
  (void)count, (void)options, (void)values;
  linked = (Elf64_Ehdr){{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64}, .e_shoff = sizeof linked};
  *link = &linked;
  return 0;
}

int cuLinkAddData_v2(Elf64_Ehdr *link, int type, const char *data, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) link->e_entry = link->e_entry * 31 + (unsigned char)data[i];
  printf("linked type %d%s\n", type, strstr(data, "__gputally") ? " with checks" : "");
  return 0;
}

int cuLinkComplete(void *link, void **cubin, size_t *bytes) {
  *cubin = link;
  *bytes = sizeof linked;
  return 0;
}

int cuModuleGetFunction(struct function **function, struct module *module, const char *name) {
  if (!module) return INVALID_VALUE;
  *function = &functions[function_count++ % MOST_FUNCTIONS];
  (*function)->module = module->library ? module->library : module;
  snprintf((*function)->name, sizeof(*function)->name, "%s", name);
  return note("function %s", name);
}

int cuLibraryGetKernel(struct function **kernel, struct module *library, const char *name) {
  const char *refused = getenv("REFUSE_LATE"); // the real driver reads a library's image only now
  if (library && refused && strstr(library->text, refused)) return INVALID_PTX;
  return cuModuleGetFunction(kernel, library, name);
}

int cuKernelGetFunction(struct function **function, const struct function *kernel) {
  return cuModuleGetFunction(function, kernel->module, kernel->name);
}

int cuFuncGetModule(struct module **module, const struct function *function) {
  *module = function->module;
  return 0;
}

int cuFuncGetName(const char **name, const struct function *function) {
  *name = function->name;
  return 0;
}

static bool is_named(const struct function *function, const char *name) {
  return !strcmp(function->name, name);
}

// As an older driver does for all kernels, it gives no answer for most.
int cuFuncGetParamInfo(const struct function *function, size_t index, size_t *offset, size_t *bytes) {
  *offset = 8 * index;
  *bytes = 8;
  bool tells = is_named(function, "scribble") || !strncmp(function->name, "told_", strlen("told_"));
  return (tells || getenv("TELLS_ALL")) && index < 2 ? 0 : INVALID_VALUE;
}

// Kernels

static void trap_while_logging(uint64_t state, uint64_t address, const char *last_stored) {
  uint64_t entry = *word_at(state + STATE_LOG);
  uint32_t key = key_of(state, 0, FAULT_CODE_OUTSIDE_BLOCK);
  *word_at(entry + ENTRY_ADDRESS) = address;
  if (strstr(last_stored, "key")) *half_word_at(entry + ENTRY_EARLY_KEY) = key;
  if (!strcmp(last_stored, "key")) *half_word_at(entry + ENTRY_KEY) = key;
  stand_in_trap = ILLEGAL_INSTRUCTION;
}

static void scribble(const struct function *function, void **arguments) {
  char *address = *(char **)arguments[0] + *(long *)arguments[1];
  const char *last_stored = getenv("TRAP_AFTER");
  if (last_stored)
    trap_while_logging((uint64_t)function->module->state, (uint64_t)address, last_stored);
  else
    *address = 0;
}

// The updates of tensors in a stream that is held or captured are kept, until a test has them made.
uint64_t stand_in_held_stream;
static struct update_launch kept_updates[256];
static size_t kept_update_count;

size_t stand_in_kept_updates(void) { return kept_update_count; }

void stand_in_make_updates(size_t index) {
  make_updates((uint64_t)checkers_module->state, &kept_updates[index]);
}

static void run_checkers_kernel(const struct function *function, unsigned grid_width, unsigned grid_height,
                                uint64_t stream, void **arguments) {
  uint64_t state = (uint64_t)function->module->state;
  if (is_named(function, "gputally_update")) {
    struct update_launch launch = update_launch_of(arguments);
    if (stream == stand_in_held_stream || stream == capturing_stream)
      kept_updates[kept_update_count++] = launch;
    else
      make_updates(state, &launch);
  } else if (is_named(function, "gputally_survey")) {
    survey(state, arguments);
  } else if (is_named(function, "gputally_check_operands")) {
    for (uint64_t i = 0; i < grid_height; i++)
      check_operand(state, (uint64_t)arguments[0] + i * OPERAND_BYTES);
  } else if (is_named(function, "gputally_change_windows")) {
    for (uint64_t i = 0; i < grid_width; i++) {
      uint64_t change = (uint64_t)arguments[0] + i * CHANGE_BYTES;
      for (size_t at = 0; at < CHANGE_BYTES; at += 8) note("  %#lx", *word_at(change + at));
      change_window(change);
    }
  } else if (is_named(function, "gputally_switch")) {
    switch_states(state, arguments);
  } else if (is_named(function, "gputally_paint") || is_named(function, "gputally_find_unwritten")) {
    struct job job = job_of(arguments);
    note("  %#lx %lu %lu %lu %#lx %lu %#x %#x %u", job.start, job.width, job.pitch, job.rows, job.source,
         job.source_pitch, job.clear, job.set, job.site);
    if (is_named(function, "gputally_paint"))
      paint(state, job);
    else
      find_unwritten(state, job);
  }
}

int cuLaunchKernel(const struct function *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   uint64_t stream, void **arguments) {
  note("%s %#lx (%u %u %u) (%u %u %u) %u", function->name, stream, grid_x, grid_y, grid_z, block_x, block_y,
       block_z, shared_bytes);
  if (is_named(function, "scribble")) scribble(function, arguments);
  if (function->module == checkers_module && stand_in_keeps_shadow)
    run_checkers_kernel(function, grid_x, grid_y, stream, arguments);
  return 0;
}

// For tests

// How large the driver's own allocation at this address is, or 0.
size_t stand_in_real_size(const char *address) {
  const struct allocation *allocation = allocation_at(address);
  return allocation ? allocation->bytes : 0;
}

// Gives a function without the checker seeing that, as listing a module's functions does.
int stand_in_get_function(struct function **function, struct module *module, const char *name) {
  return cuModuleGetFunction(function, module, name);
}

const char *stand_in_text(const struct function *function) { return function->module->text; }

// A letter for each byte: 'w' if it is usable and written, 'u' if only usable, and '-' if not usable.
void stand_in_read_shadow(uint64_t start, size_t bytes, char *letters) {
  uint64_t state = (uint64_t)checkers_module->state;
  for (size_t i = 0; i < bytes; i++) {
    letters[i] = has_bit(state, start + i, WRITTEN) ? 'w' : 'u';
    if (!has_bit(state, start + i, USABLE)) letters[i] = '-';
  }
}

// Whether a byte that may not be usable has its written bit.
int stand_in_is_written(uint64_t address) {
  return has_bit((uint64_t)checkers_module->state, address, WRITTEN);
}

uint64_t stand_in_summary_place(void) { return (uint64_t)checkers_module->state + STATE_SUMMARY; }

uint64_t stand_in_window(uint64_t key) { return window_of((uint64_t)checkers_module->state, key); }

void stand_in_report(const struct function *function, uint32_t site, uint32_t code, uint64_t address,
                     uint64_t extent, const uint32_t *thread) {
  uint64_t state = (uint64_t)function->module->state;
  report(state, key_of(state, site, code), address, extent, thread);
}

// Notes an access of the traced launch of this number, which counts from 0. `kind` is a SAMPLE_ constant.
void stand_in_note_access(size_t launch, uint64_t address, uint32_t bytes, uint32_t kind) {
  note_access((uint64_t)checkers_module->state, &traced_launches[launch % MOST_FOOTPRINTS], address, bytes,
              kind);
}

int stand_in_is_switched(const struct function *function) {
  return function->module->state[STATE_TABLE / 8] != function->module->state[STATE_TRUE_TABLE / 8];
}

// Logs the first use of a page that is not the checker's.
void stand_in_report_unknown_page(const struct function *function, uint32_t site, uint64_t address,
                                  const uint32_t *thread) {
  uint64_t state = (uint64_t)function->module->state;
  uint64_t slot = (address >> PAGE_SHIFT) % STRAY_COUNT;
  uint64_t entry = *word_at(state + STATE_LOG) + LOG_STRAYS + slot * ENTRY_BYTES;
  write_entry(entry, key_of(state, site, FAULT_CODE_OUTSIDE_BLOCK), address, 0, thread);
}

void stand_in_add_caller(const struct function *function, uint32_t site) {
  uint64_t state = (uint64_t)function->module->state;
  uint64_t log = *word_at(state + STATE_LOG);
  for (uint64_t slot = 0; slot < SLOT_COUNT; slot++) {
    if (!*half_word_at(log + slot * ENTRY_BYTES + ENTRY_KEY)) continue;
    uint32_t *list = half_word_at(log + LOG_CALLERS + slot * CALLERS_BYTES);
    list[list[0] + 1] = *half_word_at(state + STATE_FIRST_SITE) + site;
    __atomic_add_fetch(&list[0], 1, __ATOMIC_SEQ_CST);
  }
}

// A map holds only its tensor's address and width.
int cuTensorMapEncodeTiled(uint64_t *map, int type, unsigned rank, uint64_t start, const uint64_t *lengths) {
  (void)type, (void)rank;
  map[0] = start;
  map[1] = lengths[0];
  return 0;
}

int cuTensorMapReplaceAddress(uint64_t *map, uint64_t start) {
  map[0] = start;
  return 0;
}

// Where a kernel first looks for the map with this hash.
uint64_t stand_in_tensor_slot(const struct function *function, uint64_t hash) {
  uint64_t table = *word_at((uint64_t)function->module->state + STATE_LOG) + LOG_TENSORS;
  return table + (hash >> (64 - TENSOR_SLOT_BITS)) * TENSOR_ENTRY_BYTES;
}

// Whether the host has yet to look at the log.
int stand_in_log_has_news(const struct function *function) {
  uint64_t log = *word_at((uint64_t)function->module->state + STATE_LOG);
  return (int)__atomic_load_n(half_word_at(log + LOG_HAS_NEWS), __ATOMIC_SEQ_CST);
}

#include "planned_memory.h"
