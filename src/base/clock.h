// Time that only goes forward, from some start.
#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_steady(void) { // in nanoseconds
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline double clock_seconds(void) { return (double)clock_steady() / 1e9; }

// A file's time, as stat gives it.
static inline uint64_t clock_nanoseconds_of(struct timespec time) {
  return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
