#include "inject/kernels/shadow/tracing.h"

#include <string.h>

// A thread block is one warp, so it fits wherever the kernel that follows it would.
enum { THREADS_IN_BLOCK = 32 };
enum { ALL_FOOTPRINTS_BYTES = MOST_FOOTPRINTS * FOOTPRINT_BYTES };

_Static_assert(offsetof(struct footprint_head, watch_count) == FOOTPRINT_WATCH_COUNT &&
                   offsetof(struct footprint_head, watches) == FOOTPRINT_WATCHES &&
                   sizeof(struct footprint_head) == FOOTPRINT_HEAD_BYTES &&
                   offsetof(struct watch, shift) == WATCH_SHIFT && sizeof(struct watch) == WATCH_BYTES &&
                   offsetof(struct sample, masks[SAMPLE_KIND_WRITTEN]) == SAMPLE_WRITTEN &&
                   offsetof(struct sample, masks[SAMPLE_KIND_ATOMIC]) == SAMPLE_ATOMIC &&
                   sizeof(struct sample) == SAMPLE_BYTES &&
                   sizeof(struct unit_states) == SWITCHED_STATES_BYTES,
               "they are laid out as kernels read them");
_Static_assert(FOOTPRINT_MASKS + MOST_WATCHES * SAMPLES_OF_A_WATCH * SAMPLE_BYTES <= FOOTPRINT_BYTES &&
                   ALL_SLOW_COUNTS == MOST_PROCESSORS * SLOW_COUNTS_OF_A_PROCESSOR &&
                   WORK_SLOW_COUNTS + ALL_SLOW_COUNTS * sizeof(uint32_t) <= WORK_FOOTPRINT_INDEX &&
                   WORK_FOOTPRINT_INDEX + FOOTPRINT_INDEX_COUNT * sizeof(uint32_t) <= WORK_FOOTPRINTS &&
                   WORK_FOOTPRINTS + ALL_FOOTPRINTS_BYTES <= WORK_BYTES &&
                   LOG_FOOTPRINTS + ALL_FOOTPRINTS_BYTES <= LOG_BYTES,
               "each part fits its place");

struct watch watch_of(struct range range) {
  struct watch watch = {.first_line = round_down(range.start, LINE_BYTES),
                        .last_line = round_down(range.end - 1, LINE_BYTES),
                        .shift = (uint64_t)__builtin_ctz(LINE_BYTES)};
  while ((watch.last_line >> watch.shift) - (watch.first_line >> watch.shift) >= SAMPLES_OF_A_WATCH - 1)
    watch.shift++;
  return watch;
}

uint64_t watch_line_at(const struct watch *watch, size_t place) {
  if (place == 0) return watch->first_line;
  if (place == SAMPLES_OF_A_WATCH - 1) return watch->last_line;
  return ((watch->first_line >> watch->shift) + place) << watch->shift;
}

static char *host_copy_of(const struct shadow *shadow, size_t number) {
  return (char *)shadow->log + LOG_FOOTPRINTS + number * FOOTPRINT_BYTES;
}

static uint32_t launch_switch(const struct shadow *shadow, uint64_t stream, struct unit_states states,
                              uint32_t footprint_offset, struct footprint_head head) {
  void *arguments[] = {&states, &footprint_offset, &head};
  return DRIVER_WAITING(cuLaunchKernel, shadow->switch_kernel, 1, 1, 1, THREADS_IN_BLOCK, 1, 1, 0, stream,
                        WORD(arguments), 0);
}

// The second table holds nothing until its pages are first closed, so no state may be switched before that.
uint32_t tracing_begin(const struct shadow *shadow, uint64_t stream, struct unit_states states, size_t number,
                       struct footprint_head head) {
  uint32_t result = DRIVER_WAITING(cuLaunchKernel, shadow->close_pages_kernel, CLOSING_THREAD_BLOCKS, 1, 1,
                                   THREADS_IN_BLOCK, 1, 1, 0, stream, 0, 0);
  if (result) return result;
  memset(host_copy_of(shadow, number), 0, FOOTPRINT_BYTES);
  return launch_switch(shadow, stream, states, (uint32_t)(WORK_FOOTPRINTS + number * FOOTPRINT_BYTES), head);
}

// If the launch fails, kernels only stay slower.
void tracing_switch_back(const struct shadow *shadow, uint64_t stream, struct unit_states states) {
  launch_switch(shadow, stream, states, 0, (struct footprint_head){0});
}

const volatile struct sample *tracing_samples(const struct shadow *shadow, size_t number, size_t watch) {
  const volatile void *masks = host_copy_of(shadow, number) + FOOTPRINT_MASKS;
  return (const volatile struct sample *)masks + watch * SAMPLES_OF_A_WATCH;
}
