// Which offsets in shared memory a function may use, as far as its cubin tells.
#pragma once

#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/patch/emitter.h"

struct shared_layout {
  uint32_t start;
  // If the end is known, it is this plus the launch's dynamic size. Otherwise only the hardware's is, which
  // is rounded up and includes the reserved bytes.
  uint32_t static_end;
  bool is_end_known;
};

uint32_t reserved_bytes_at_start(const struct architecture *architecture);
struct shared_layout shared_layout_of(const struct cubin_function *function, const struct code *code);

// Puts in the register the offset at which the thread block's shared memory ends.
void emit_shared_end(struct emitter *emitter, const struct shared_layout *layout, unsigned result);
