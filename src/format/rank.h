// A process's place in a parallel job, from the variables that its launcher sets. It does not allocate.
#pragma once

#include <stdint.h>

enum { RANK_LIMIT = 1 << 24 };

// `count` is 0 if no launcher started the process.
struct rank {
  uint32_t number, count;
};

struct rank rank_of_environment(void);
