// The device's side of tracing launches (footprint_protocol.h). host/footprints.c decides which are traced.
//
// Everything here needs the lock and a current context. What is queued must come right before a launch of the
// program's in that stream.
#pragma once

#include "inject/kernels/shadow/footprint_protocol.h"
#include "inject/kernels/shadow/shadow.h"

// The addresses of the state constants of a module's units, then zeros.
struct unit_states {
  uint64_t addresses[MOST_SWITCHED_STATES];
};

struct watch {
  uint64_t first_line, last_line;
  uint64_t shift;
  uint64_t unused;
};

struct footprint_head {
  uint64_t grid; // the device fills this in
  uint64_t watch_count;
  struct watch watches[MOST_WATCHES];
};

enum sample_kind { SAMPLE_KIND_READ, SAMPLE_KIND_WRITTEN, SAMPLE_KIND_ATOMIC, SAMPLE_KIND_COUNT };

struct sample {
  uint32_t masks[SAMPLE_KIND_COUNT];
  uint32_t unused;
};

// The watch of a range that is not empty. Ranges that overlap share samples as far as their sizes allow.
struct watch watch_of(struct range range);
// The address of the line whose sample has this place.
uint64_t watch_line_at(const struct watch *watch, size_t place);

// Has the context's next launch note its accesses in the footprint of this number, which no launch may still
// be using. It needs pages_use_second_table.
uint32_t tracing_begin(const struct shadow *shadow, uint64_t stream, struct unit_states states, size_t number,
                       struct footprint_head head);
// Puts the states back as they were.
void tracing_switch_back(const struct shadow *shadow, uint64_t stream, struct unit_states states);

// The SAMPLES_OF_A_WATCH samples of one watch. They are true at any time, and whole once the launch has
// ended.
const volatile struct sample *tracing_samples(const struct shadow *shadow, size_t number, size_t watch);
