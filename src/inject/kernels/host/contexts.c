#include "inject/kernels/host/contexts.h"

#include "base/text.h"
#include "format/kernel_gaps.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/shadow/embedded.h"
#include "inject/kernels/shadow/windows.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

context_list contexts;
unsigned stream_captures;

struct unit_state {
  uint64_t table;
  uint32_t index_mask, offset_mask;
  uint64_t log, work, unknown_page, foreign_page;
  uint32_t first_site, window_shift;
  uint64_t windows;
};
_Static_assert(offsetof(struct unit_state, offset_mask) == STATE_OFFSET_MASK &&
                   offsetof(struct unit_state, work) == STATE_WORK &&
                   offsetof(struct unit_state, first_site) == STATE_FIRST_SITE &&
                   offsetof(struct unit_state, windows) == STATE_WINDOWS &&
                   sizeof(struct unit_state) == STATE_WORDS * sizeof(uint64_t),
               "it is laid out as kernels read it");

uint32_t context_arm(const struct context *context, uint64_t state, uint32_t first_site) {
  const struct pages *pages = &context->pages;
  struct unit_state content = {pages->table,          (1 << TABLE_BITS) - 1,
                               SHADOW_PAGE_BYTES - 1, context->log_on_device,
                               context->work,         pages->zeros,
                               pages->ones,           first_site,
                               32 - WINDOW_BITS,      context->work + WORK_WINDOWS};
  uint32_t result = DRIVER(cuMemcpyHtoDAsync_v2, state, WORD(&content), sizeof content, context->stream);
  return result ? result : DRIVER_WAITING(cuStreamSynchronize, context->stream);
}

static uint32_t load_own_kernels(struct context *context) {
  const char *text = embedded_shadow_module;
  uint64_t module, state;
  uint32_t result = DRIVER(cuModuleLoadDataEx, WORD(&module), WORD(text), 0, 0, 0);
  const struct {
    uint64_t *handle;
    const char *name;
  } kernels[] = {{&context->paint, "gputally_paint"},
                 {&context->find_unwritten, "gputally_find_unwritten"},
                 {&context->change_windows, "gputally_change_windows"},
                 {&context->survey, "gputally_survey"}};
  for (size_t i = 0; i < COUNT_OF(kernels) && !result; i++)
    result = DRIVER(cuModuleGetFunction, WORD(kernels[i].handle), module, WORD(kernels[i].name));
  if (!result) result = DRIVER(cuModuleGetGlobal_v2, WORD(&state), 0, module, WORD("__gputally_state"));
  return result ? result : context_arm(context, state, 0);
}

// The log is our own mapping, so it stays readable whatever becomes of the context.
static uint32_t map_log(struct context *context) {
  void *log =
      mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (log == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  context->log = log;
  madvise(log, LOG_BYTES, MADV_DONTFORK); // else a write after a fork could part our copy from the GPU's
  uint32_t result = DRIVER(cuMemHostRegister_v2, WORD(log), LOG_BYTES, ABI_REGISTER_FOR_DEVICE);
  return result ? result : DRIVER(cuMemHostGetDevicePointer_v2, WORD(&context->log_on_device), WORD(log), 0);
}

static uint32_t set_up(struct context *context) {
  int least, greatest;
  uint32_t result = DRIVER(cuCtxGetStreamPriorityRange, WORD(&least), WORD(&greatest));
  if (!result)
    result = DRIVER(cuStreamCreateWithPriority, WORD(&context->stream), ABI_STREAM_NON_BLOCKING,
                    (uint64_t)greatest);
  if (!result) result = map_log(context);
  if (!result) result = pages_set_up(&context->pages, context->stream, &context->work);
  if (!result) result = DRIVER(cuMemsetD8Async, context->work, 0, WORK_BYTES, context->stream);
  return result ? result : load_own_kernels(context);
}

static struct context *find_any(uint64_t handle) {
  LIST_EACH (context, contexts)
    if ((*context)->handle == handle) return *context;
  return NULL;
}

struct context *contexts_find(uint64_t handle) {
  struct context *context = find_any(handle);
  return context && context->usable ? context : NULL;
}

static uint64_t current_handle(void) {
  uint64_t handle;
  return DRIVER(cuCtxGetCurrent, WORD(&handle)) ? 0 : handle;
}

struct context *contexts_find_current(void) {
  return contexts_find(current_handle());
}

struct context *contexts_current(void) {
  static uint64_t serials;
  uint64_t handle = current_handle();
  struct context *context = find_any(handle);
  if (context) return context->usable ? context : NULL;
  // A context that has been reset stays current, and cudart brings it back only once a call has failed.
  if (!handle || DRIVER(cuCtxGetStreamPriorityRange, WORD(&(int){0}), WORD(&(int){0}))) return NULL;
  context = NEW(struct context);
  *context = (struct context){.handle = handle, .serial = ++serials, .period = 1};
  uint32_t result = set_up(context);
  context->usable = !result;
  *LIST_ADD(contexts) = context;
  if (!result) waits_start_watching();
  if (!result) return context;
  char *why = result == CUDA_ERROR_OUT_OF_MEMORY
                  ? text_format("the device has no memory to spare for the checks")
                  : text_format("setting up the checks failed (error %u)", result);
  report_unchecked(GAP_IN_KERNELS, KERNELS_OF_A_CONTEXT, why);
  free(why);
  return NULL;
}

void contexts_forget(uint64_t handle) {
  LIST_EACH (slot, contexts) {
    struct context *context = *slot;
    if (context->handle != handle) continue;
    *slot = contexts.items[--contexts.count];
    if (context->log) munmap(context->log, LOG_BYTES);
    pages_free(&context->pages);
    windows_free(context);
    rangemap_free(&context->unwritten, NULL);
    free(context->handed.items);
    free(context->told);
    free(context);
    return;
  }
}

void context_enter(const struct context *context) { DRIVER(cuCtxPushCurrent_v2, context->handle); }

uint32_t context_leave(const struct context *context) {
  uint32_t result = DRIVER_WAITING(cuStreamSynchronize, context->stream);
  DRIVER(cuCtxPopCurrent_v2, WORD(&(uint64_t){0}));
  return result;
}

void context_deepen_stack(struct context *context) {
  enum { FOR_HELPERS_BYTES = 256 };
  uint64_t bytes;
  if (stream_captures || DRIVER(cuCtxGetLimit, WORD(&bytes), ABI_LIMIT_STACK) ||
      bytes == context->stack_bytes)
    return;
  DRIVER_WAITING(cuCtxSetLimit, ABI_LIMIT_STACK, 2 * bytes + FOR_HELPERS_BYTES);
  DRIVER(cuCtxGetLimit, WORD(&context->stack_bytes), ABI_LIMIT_STACK);
}

uint64_t stream_identity(uint64_t stream) {
  return stream == ABI_STREAM_PER_THREAD ? pthread_self() : stream;
}

bool stream_is_capturing(uint64_t stream) {
  int status = 0;
  return stream_captures && (DRIVER(cuStreamIsCapturing, stream, WORD(&status)) || status);
}
