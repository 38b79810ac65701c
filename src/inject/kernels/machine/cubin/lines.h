// The source lines of a cubin's instructions, for code that was compiled with -lineinfo or -G.
#pragma once

#include "inject/kernels/machine/cubin/cubin.h"
#include "inject/kernels/shadow/manifest.h"

struct cubin_lines;

// It costs next to nothing for a cubin without lines. A damaged table gives no lines. The cubin and the
// manifest must outlive the result.
struct cubin_lines *cubin_lines_open(const struct cubin *cubin, struct manifest *manifest);
void cubin_lines_close(struct cubin_lines *lines);

// The number of the instruction's location in the manifest, or 0 if it has none. The location, and those into
// which it was inlined, are added to the manifest when they are first asked for. A function
// that is called from one place only, as is common with -G, counts as inlined there.
uint32_t cubin_location(struct cubin_lines *lines, const struct cubin_function *function, uint32_t offset);

bool cubin_lines_exist(const struct cubin_lines *lines);
// Whether the function's locations include that of its one call.
bool cubin_counts_as_inlined(const struct cubin_lines *lines, const struct cubin_function *function);

// Whether the instruction has a line, and `passes` holds for the path of that and of each line into which it
// was inlined. Several threads may ask at once.
bool cubin_lines_all_pass(const struct cubin_lines *lines, const struct cubin_function *function,
                          uint32_t offset, bool (*passes)(struct slice path));
