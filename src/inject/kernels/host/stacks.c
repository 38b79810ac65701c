#include "inject/kernels/host/stacks.h"

#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/waits.h"

// How long the load of a library may be held up by kernels that are about to end.
enum { PATIENCE_MS = 20 };

// A library may come to be loaded into any context.
static struct stack_growth growth_of_libraries;

static uint64_t present_limit(void) {
  uint64_t bytes = 0;
  DRIVER(cuCtxGetLimit, WORD(&bytes), ABI_LIMIT_STACK);
  return bytes;
}

// The driver keeps a stack for every thread that the device can hold.
static uint64_t thread_count(void) {
  int device = 0;
  int processors = 0;
  int threads = 0;
  DRIVER(cuCtxGetDevice, WORD(&device));
  DRIVER(cuDeviceGetAttribute, WORD(&processors), ABI_DEVICE_PROCESSORS, (uint64_t)device);
  DRIVER(cuDeviceGetAttribute, WORD(&threads), ABI_DEVICE_THREADS_OF_A_PROCESSOR, (uint64_t)device);
  return (uint64_t)processors * (uint64_t)threads;
}

uint64_t stacks_added_bytes(const struct context *context) {
  return context->stack_limit.added_bytes ? context->stack_limit.added_bytes * thread_count() : 0;
}

static uint64_t programs_limit(const struct stack_limit *limit) {
  return limit->programs_bytes ? limit->programs_bytes : present_limit();
}

// Stacks that are too shallow could harm the program, so they come before the checker's other memory.
static bool set_limit(struct context *context, struct stack_limit *limit, uint64_t bytes) {
  uint64_t programs_bytes = programs_limit(limit);
  uint64_t wanted_bytes = (bytes - least_of(bytes, present_limit())) * thread_count();
  uint32_t result = DRIVER_WAITING(cuCtxSetLimit, ABI_LIMIT_STACK, bytes);
  while (result == CUDA_ERROR_OUT_OF_MEMORY && memory_pressure_make_room(context, wanted_bytes))
    result = DRIVER_WAITING(cuCtxSetLimit, ABI_LIMIT_STACK, bytes);
  if (result) return false;
  limit->programs_bytes = programs_bytes;
  limit->added_bytes = bytes - programs_bytes;
  return true;
}

static uint64_t needed_limit(const struct stack_limit *limit) {
  return limit->growth.factor * programs_limit(limit) + limit->growth.extra_bytes;
}

// The wait for the kernels would spoil a capture.
static bool raise_limit(struct context *context, struct stack_limit *limit) {
  limit->is_put_off = streams_captures_under_way > 0;
  return limit->is_put_off || set_limit(context, limit, needed_limit(limit));
}

// For code that is loaded already. Few programs use all of their limit, so each byte more makes an overflow
// less likely.
static void raise_limit_or_report(struct context *context) {
  enum { LEAST_STEP_BYTES = 256 };
  struct stack_limit *limit = &context->stack_limit;
  if (raise_limit(context, limit)) return;
  uint64_t granted = present_limit();
  uint64_t refused = needed_limit(limit);
  while (granted + LEAST_STEP_BYTES < refused) {
    uint64_t middle = (granted + refused) / 2;
    if (set_limit(context, limit, middle))
      granted = middle;
    else
      refused = middle;
  }
  report_unchecked(GAP_IN_KERNELS, "the stacks of recursive kernels",
                   "the GPU has no room to deepen them as far as the checks may need; use --kernel-exclude "
                   "if one overflows");
}

void stacks_lower(struct context *context) {
  set_limit(context, &context->stack_limit, context->stack_limit.programs_bytes);
}

void stacks_raise_again(struct context *context) { raise_limit_or_report(context); }

// False if the growth that was allowed for already covers what is needed.
static bool allow_for(struct stack_growth *allowed, struct stack_growth needed) {
  if (needed.factor <= allowed->factor && needed.extra_bytes <= allowed->extra_bytes) return false;
  if (needed.factor > allowed->factor) allowed->factor = needed.factor;
  if (needed.extra_bytes > allowed->extra_bytes) allowed->extra_bytes = needed.extra_bytes;
  return true;
}

// The driver loads a library without waiting, and puts it into a context only when it is used there.
static struct context *context_to_prepare(bool is_library) {
  struct context *context = contexts_current();
  if (context && is_library && !waits_finds_idle(context, PATIENCE_MS)) return NULL;
  return context;
}

bool stacks_prepare_load(const struct image *image, bool is_library) {
  if (!image->stack_growth.factor) return true;
  struct context *context = context_to_prepare(is_library);
  if (context) {
    struct stack_limit limit = context->stack_limit;
    if (allow_for(&limit.growth, image->stack_growth) && !raise_limit(context, &limit)) return false;
    context->stack_limit = limit;
  }
  if (is_library) allow_for(&growth_of_libraries, image->stack_growth);
  return true;
}

void stacks_make_room(struct context *context, const struct image *image) {
  if (context && allow_for(&context->stack_limit.growth, image->stack_growth)) raise_limit_or_report(context);
}

void stacks_catch_up(struct context *context) {
  struct stack_limit *limit = &context->stack_limit;
  bool has_grown = context_is_idle(context) && allow_for(&limit->growth, growth_of_libraries);
  if (has_grown || limit->is_put_off) raise_limit_or_report(context);
}

// The program's own call has just waited for the kernels, so the limit can be raised again at once.
uint32_t hook_set_limit(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result || (int)call->arguments[0] != ABI_LIMIT_STACK) return result;
  lock_take();
  struct context *context = contexts_find_current();
  if (context && context->stack_limit.growth.factor) {
    context->stack_limit.programs_bytes = 0;
    context->stack_limit.added_bytes = 0;
    raise_limit_or_report(context);
  }
  lock_give();
  return 0;
}

// A program that sets a multiple of what it reads must read its own limit.
uint32_t hook_get_limit(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result || (int)call->arguments[1] != ABI_LIMIT_STACK) return result;
  lock_take();
  const struct context *context = contexts_find_current();
  if (context && context->stack_limit.programs_bytes)
    *(uint64_t *)call->arguments[0] = context->stack_limit.programs_bytes;
  lock_give();
  return 0;
}
