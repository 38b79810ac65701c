// For kernel_driver.c: what shadow/tracing.ptx and shadow/footprint_notes.ptx do, on the CPU. It follows
// shadow_kernels.h.
#pragma once

#include "../../src/inject/kernels/shadow/footprint_protocol.h"

struct traced_launch {
  uint32_t footprint_offset;
  uint64_t head[FOOTPRINT_HEAD_BYTES / sizeof(uint64_t)];
};

static struct traced_launch traced_launches[MOST_FOOTPRINTS]; // a ring
static size_t traced_launch_count;

// Only the table is switched, since tests read the windows through the checker's own state.
static void switch_states(uint64_t own_state, void **arguments) {
  const uint64_t *states = arguments[0];
  struct traced_launch launch = {.footprint_offset = *(uint32_t *)arguments[1]};
  uint64_t table = *word_at(own_state + STATE_TRUE_TABLE);
  if (launch.footprint_offset) table += SECOND_TABLE_OFFSET;
  for (size_t i = 0; i < MOST_SWITCHED_STATES && states[i]; i++) *word_at(states[i] + STATE_TABLE) = table;
  memcpy(launch.head, arguments[2], sizeof launch.head);
  if (launch.footprint_offset) traced_launches[traced_launch_count++ % MOST_FOOTPRINTS] = launch;
}

static void note_access(uint64_t state, const struct traced_launch *launch, uint64_t address, uint32_t bytes,
                        uint32_t kind) {
  uint64_t head = (uint64_t)launch->head;
  uint64_t copy = *word_at(state + STATE_LOG) + LOG_FOOTPRINTS + launch->footprint_offset - WORK_FOOTPRINTS;
  uint64_t line = address - address % LINE_BYTES;
  for (uint64_t i = 0; i < *word_at(head + FOOTPRINT_WATCH_COUNT); i++) {
    uint64_t watch = head + FOOTPRINT_WATCHES + i * WATCH_BYTES;
    uint64_t first = *word_at(watch + WATCH_FIRST_LINE);
    uint64_t last = *word_at(watch + WATCH_LAST_LINE);
    uint64_t shift = *word_at(watch + WATCH_SHIFT);
    bool is_regular = line == first || line >> shift << shift == line;
    if (line < first || line > last || !(is_regular || line == last)) continue;
    uint64_t place = is_regular ? (line >> shift) - (first >> shift) : SAMPLES_OF_A_WATCH - 1;
    uint64_t sample = copy + FOOTPRINT_MASKS + (i * SAMPLES_OF_A_WATCH + place) * SAMPLE_BYTES;
    *half_word_at(sample + kind) |= ((1u << bytes) - 1) << (address - line);
  }
}
