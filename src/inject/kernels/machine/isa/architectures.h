// The GPU architectures whose machine code we can read. All have instructions of 128 bits.
#pragma once

#include <stdbool.h>

struct architecture {
  const char *name;     // such as "sm_90"
  unsigned sm;          // such as 90, which also stands for sm_90a
  int arguments_offset; // where a kernel finds its arguments in constant bank 0
  bool has_run_on_card; // otherwise it has only been compared with the disassembler
  // sm_90 splits a branch's distance over two fields, and numbers its atomic types and some opcodes anew.
  bool has_hopper_encodings;
  bool has_slow_doubles; // their latency varies
};

// NULL if the architecture is not in the table.
const struct architecture *architecture_find(unsigned sm);
