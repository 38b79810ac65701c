#include "inject/record/cuda/shortcuts.h"

#include "format/spool.h"
#include "inject/record/core/call.h"
#include "inject/record/core/handlers.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/cuda/host_flags.h"
#include "inject/record/cuda/launches.h"

// A function that takes fewer arguments than it is passed ignores the rest.
#define PARAMETERS_6 uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f
#define ARGUMENTS_6 a, b, c, d, e, f
#define PARAMETERS_11 PARAMETERS_6, uint64_t g, uint64_t h, uint64_t i, uint64_t j, uint64_t k
#define ARGUMENTS_11 ARGUMENTS_6, g, h, i, j, k
#define CALL_WITH(words, function) ((uint32_t(*)(PARAMETERS_##words))(function))(ARGUMENTS_##words)

// Each call that has a shortcut has one of these, and a function that calls the driver's directly.
struct shortcut {
  void *_Atomic general; // the entry point that goes through the recorder in full
  struct binding binding;
};

// Records a failure just as the call's handler would have.
static __attribute__((cold, noinline)) uint32_t fail(const struct shortcut *shortcut, const uint64_t *slot,
                                                     uint32_t result) {
  struct call call = call_without_arguments(shortcut->binding.api, shortcut->binding.real, slot);
  call.flags = shortcut->binding.flags;
  if (api_handler(call.api) == on_probe) call.flags |= EVENT_PROBING;
  call_failed(&call, result, 0);
  return result;
}

// Records a launch that may change the order of streams.
static __attribute__((noinline)) uint32_t record_launch(const struct shortcut *shortcut, const uint64_t *slot,
                                                        struct launch launch) {
  struct call call = call_without_arguments(shortcut->binding.api, shortcut->binding.real, slot);
  call.flags = shortcut->binding.flags;
  launches_record(&call, &launch);
  return 0;
}

static inline bool adds_no_order(struct launch launch, uint64_t default_stream) {
  if (launch.configuration && launch.configuration->attribute_count) return false;
  return launches_repeat(launch.stream ? launch.stream : default_stream) &&
         !host_flags_may_be_given(launch.kernel);
}

// The arguments of cuLaunchKernelEx and of cuLaunchKernel.
#define LAUNCH_6                                                                                             \
  ((struct launch){((const struct abi_launch *)a)->stream, b, (void *const *)c, (const struct abi_launch *)a})
#define LAUNCH_11 ((struct launch){i, a, (void *const *)j, NULL})

// A call inside another recorded one goes the general way, and so does a thread's first launch by each call.
#define QUICK_LAUNCH(name, words, default_stream)                                                            \
  static struct shortcut name##_shortcut;                                                                    \
  static uint32_t name##_quickly(PARAMETERS_##words) {                                                       \
    struct launch_count *count = launch_count_of(self.counter, API_##name + 1);                              \
    if (!launch_count_has_room(count) || self.outer.slot) return CALL_WITH(words, name##_shortcut.general);  \
    uint32_t result = CALL_WITH(words, name##_shortcut.binding.real);                                        \
    if (result) return fail(&name##_shortcut, RETURN_SLOT, result);                                          \
    if (!adds_no_order(LAUNCH_##words, default_stream))                                                      \
      return record_launch(&name##_shortcut, RETURN_SLOT, LAUNCH_##words);                                   \
    launch_count_add(count);                                                                                 \
    return 0;                                                                                                \
  }

#define QUICK_QUESTION(name, words)                                                                          \
  static struct shortcut name##_shortcut;                                                                    \
  static uint32_t name##_quickly(PARAMETERS_##words) {                                                       \
    if (self.outer.slot) return CALL_WITH(words, name##_shortcut.general);                                   \
    uint32_t result = CALL_WITH(words, name##_shortcut.binding.real);                                        \
    return result ? fail(&name##_shortcut, RETURN_SLOT, result) : 0;                                         \
  }

// The questions are those that frameworks ask round each of their operations.
// clang-format off
#define SHORTCUTS(LAUNCH, QUESTION) \
  LAUNCH(cuLaunchKernel, 11, ABI_STREAM_LEGACY) LAUNCH(cuLaunchKernel_ptsz, 11, ABI_STREAM_PER_THREAD) \
  LAUNCH(cuLaunchKernelEx, 6, ABI_STREAM_LEGACY) LAUNCH(cuLaunchKernelEx_ptsz, 6, ABI_STREAM_PER_THREAD) \
  QUESTION(cuCtxGetDevice, 6) QUESTION(cuCtxGetDevice_v2, 6) \
  QUESTION(cuDevicePrimaryCtxGetState, 6) QUESTION(cuDeviceGetAttribute, 6) \
  QUESTION(cuStreamIsCapturing, 6) QUESTION(cuStreamIsCapturing_ptsz, 6) \
  QUESTION(cuPointerGetAttribute, 6) QUESTION(cuPointerGetAttributes, 6)
// clang-format on
SHORTCUTS(QUICK_LAUNCH, QUICK_QUESTION)

static const struct {
  const struct api *api;
  struct shortcut *shortcut;
  void *quickly;
} rows[] = {
#define ROW(name, ...) {&api_table[API_##name], &name##_shortcut, name##_quickly},
    SHORTCUTS(ROW, ROW)};

void *shortcuts_choose(struct binding binding, void *general) {
  // The kernel checker and the profile need to see every call.
  if (process_control()->options & (RUN_KERNELS | RUN_PROFILE) || general == binding.real) return general;
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    if (rows[i].api != binding.api) continue;
    void *first = NULL;
    if (!atomic_compare_exchange_strong(&rows[i].shortcut->general, &first, general) && first != general)
      break; // a second driver has no shortcut
    rows[i].shortcut->binding = binding;
    return rows[i].quickly;
  }
  return general;
}
