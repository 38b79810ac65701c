// The numbers of DESCRIBE_TIMING, which --profile records. They are stored in users' files: never renumber.
#pragma once

#include <stdint.h>
#include <time.h>

enum timing_kind {
  TIMING_CALL = 0,   // `name` is the call's number, and `lane` its thread
  TIMING_KERNEL = 1, // for these three, `lane` has the device above the stream
  TIMING_COPY = 2,   // `name` is CUPTI's number for its direction
  TIMING_FILL = 3,
  TIMING_RANGE_BEGIN = 4, // NVTX's. `bytes` is a token, or for a pushed range its domain
  TIMING_RANGE_END = 5,
  TIMING_MARK = 6,
  TIMING_KIND_LIMIT
};

enum timing_flags {
  TIMING_NESTED = 1,    // a runtime made the call while it served another
  TIMING_COMPUTES = 2,  // the call is a compute construct
  TIMING_SAME_DATA = 4, // it copied host memory that was unchanged whenever it was compared
  TIMING_NEW_DATA = 8,  // it copied host memory that has changed
  TIMING_PUSHED = 16,   // the range belongs to its thread's stack
};

struct timing {
  uint64_t kind, name, start, end, lane, bytes, stack, flags;
};
enum { TIMING_NUMBERS = sizeof(struct timing) / sizeof(uint64_t), LANE_DEVICE_SHIFT = 32 };

// Nanoseconds on CUPTI's clock, which machines also share.
static inline uint64_t timing_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
