// Which registers code that is inserted before an instruction must leave alone. Every doubt counts a register
// as in use.
#pragma once

#include "inject/kernels/machine/isa/code.h"

struct liveness;

// `is_kernel` is false for a function that is called from another section, whose callers may keep values in
// any register. The code must outlive the result.
struct liveness *liveness_analyse(const struct code *code, bool is_kernel);
void liveness_free(struct liveness *liveness);

// The state just before an instruction, before it has waited for its own wait mask.
struct register_use {
  // Their values may still be read. Uniform registers and barriers belong to the whole warp, whose other
  // threads may be anywhere, so all that the code names count as live everywhere.
  struct register_set live;
  // An earlier instruction of variable latency may yet write these, or read these.
  struct register_set awaiting_write, awaiting_read;
  // Those of `awaiting_write` whose instruction has no scoreboard, so that waiting may not settle them.
  struct register_set awaiting_without_scoreboard;
  // The union of the above. All other registers may be overwritten by the threads that are here, once the
  // fixed latency of the instructions before has passed.
  struct register_set busy;
  uint8_t pending_scoreboards;
};
// Asking in the order of the text is fastest.
struct register_use liveness_before(const struct liveness *liveness, uint32_t index);

// The scoreboards to wait for before the instruction, so that these registers can be read.
uint8_t liveness_scoreboards_for(const struct liveness *liveness, uint32_t index,
                                 const struct register_set *registers);

// The registers that any wgmma names. They must be neither read nor written by inserted code.
struct register_set liveness_warpgroup_registers(const struct liveness *liveness);
