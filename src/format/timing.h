// The description that --profile records. format/description.h has the rules for changing it.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum timing_kind {
  TIMING_CALL = 0,
  TIMING_KERNEL = 1,
  TIMING_COPY = 2,
  TIMING_FILL = 3,
  TIMING_RANGE_BEGIN = 4, // these three are NVTX's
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
  uint64_t kind; // an enum timing_kind, which says which member of each union applies
  union {
    uint64_t name;      // of a kernel, range or mark: the number of a DESCRIBE_NAME
    uint64_t call;      // the number of a DESCRIBE_API
    uint64_t direction; // of a copy, by CUPTI's numbering
  };
  uint64_t start, end;
  uint64_t lane; // its row in a timeline: its thread, or for work on a device what timing_device_lane gives
  union {
    uint64_t bytes;
    uint64_t range; // what pairs a range's end with its beginning: its token, or if it is pushed its domain
  };
  uint64_t stack;
  uint64_t flags; // timing_flags
};

// Copies that one item of a directive or routine made in one direction: one as it happens, or all in a
// summary.
struct movement_description {
  uint64_t stack;
  uint64_t direction; // COPIES_TO_DEVICE or COPIES_TO_HOST
  uint64_t count, bytes;
  uint64_t unchanged, unchanged_bytes; // those with the same range and content as the copy before
  uint64_t uncompared;                 // those whose content could not be read
  uint64_t position;                   // from clause_position_to_number
  uint64_t name_number;                // of a DESCRIBE_NAME, or 0
  uint64_t address;                    // on the host; a summary has it only for a global variable
  const char *name;                    // in a summary, in place of `name_number`
};

enum { LANE_DEVICE_SHIFT = 32 };
static inline uint64_t timing_device_lane(uint32_t device, uint32_t stream) {
  return (uint64_t)device << LANE_DEVICE_SHIFT | stream;
}

static inline bool timing_is_on_device(const struct timing *timing) {
  return timing->kind == TIMING_KERNEL || timing->kind == TIMING_COPY || timing->kind == TIMING_FILL;
}

// Nanoseconds on CUPTI's clock, which machines also share.
static inline uint64_t timing_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
