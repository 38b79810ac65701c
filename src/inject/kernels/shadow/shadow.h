// Changes and reads the shadow, by the kernels of inject/kernels/ptx/shadow.ptx. Everything here needs the
// lock and the context. Only shadow_count_unwritten waits.
#pragma once

#include "inject/kernels/host/contexts.h"

// Rows of `width` bytes, each `pitch` after the last.
struct rows {
  uint64_t start, width, pitch, count;
};

static inline struct rows rows_of_range(struct range range) {
  return (struct rows){range.start, range.end - range.start, 0, 1};
}

// `clear` and `set` are made of USABLE_BITS and WRITTEN_BITS.
uint32_t shadow_paint(const struct context *context, uint64_t stream, struct rows rows, uint32_t clear,
                      uint32_t set);
// Marks as written those bytes that are written in the source, whose rows are as many and as wide.
uint32_t shadow_follow_copy(const struct context *context, uint64_t stream, struct rows to, struct rows from);
// Reports a fault at `site` for each run of at least `least` unwritten bytes.
uint32_t shadow_find_unwritten(const struct context *context, uint64_t stream, struct rows rows,
                               uint32_t least, uint32_t site);
uint64_t shadow_count_unwritten(const struct context *context, struct range range);
