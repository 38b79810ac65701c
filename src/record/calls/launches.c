#include "record/calls/launches.h"

#include "format/spool.h"
#include "record/call.h"
#include "record/process.h"
#include "record/thread.h"

#define PARAMETERS                                                                                           \
  uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h,            \
      uint64_t i, uint64_t j, uint64_t k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
typedef uint32_t launch_function(PARAMETERS);

struct shortcut {
  _Alignas(64) launch_function *_Atomic general;
  launch_function *real;
  struct binding binding;
};

static __attribute__((cold, noinline)) void record_failure(const struct shortcut *shortcut,
                                                           const uint64_t *slot, uint32_t result) {
  struct call call = call_without_arguments(shortcut->binding.api, shortcut->real, slot);
  call.flags = shortcut->binding.flags;
  call_failed(&call, result, 0);
}

// A thread's first launch, and one inside another recorded call, go the general way.
#define SHORTCUT(name)                                                                                       \
  static struct shortcut name##_shortcut;                                                                    \
  static uint32_t name##_quickly(PARAMETERS) {                                                               \
    struct launch_counter *counter = self.counter;                                                           \
    if (!counter || counter->api != API_##name + 1 || self.outer.slot)                                       \
      return name##_shortcut.general(ARGUMENTS);                                                             \
    uint32_t result = name##_shortcut.real(ARGUMENTS);                                                       \
    if (result)                                                                                              \
      record_failure(&name##_shortcut, RETURN_SLOT, result);                                                 \
    else                                                                                                     \
      launch_counter_add(counter);                                                                           \
    return result;                                                                                           \
  }
SHORTCUT(cuLaunchKernel)
SHORTCUT(cuLaunchKernel_ptsz)

static void *claim(struct shortcut *shortcut, launch_function *quickly, struct binding binding,
                   void *general) {
  launch_function *none = NULL;
  if (general == binding.real ||
      (!atomic_compare_exchange_strong(&shortcut->general, &none, general) && none != general))
    return general; // a second driver has no shortcut
  shortcut->real = binding.real;
  shortcut->binding = binding;
  return quickly;
}

void *launches_shorten(struct binding binding, void *general) {
  if (process_control()->options & RUN_KERNELS) return general;
  if (binding.api == &api_table[API_cuLaunchKernel])
    return claim(&cuLaunchKernel_shortcut, cuLaunchKernel_quickly, binding, general);
  if (binding.api == &api_table[API_cuLaunchKernel_ptsz])
    return claim(&cuLaunchKernel_ptsz_shortcut, cuLaunchKernel_ptsz_quickly, binding, general);
  return general;
}
