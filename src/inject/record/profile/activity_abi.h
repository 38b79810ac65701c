// The beginnings of CUPTI's activity records, which have stayed as they are while the records grew.
// tests/runtimes/api_table.cpp compares them with the toolkit's.
#pragma once

#include <stdint.h>

enum { ACTIVITY_COPY = 1, ACTIVITY_FILL = 2, ACTIVITY_KERNEL = 10, ACTIVITY_PEER_COPY = 22 };
enum { ACTIVITY_FLUSH_FORCED = 1 };

// Copies and fills.
struct activity_transfer {
  uint32_t kind;
  uint8_t direction, unused[3];
  uint64_t bytes, start, end;
  uint32_t device, context, stream;
};

struct activity_kernel {
  uint32_t kind, settings[3];
  uint64_t start, end, completed;
  uint32_t device, context, stream, shape[11];
  uint64_t grid;
  const char *name;
};
