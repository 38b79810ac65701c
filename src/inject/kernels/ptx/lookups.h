// Writes the look-ups of roots (roots.h) in the table of windows (protocol.h).
//
// The roots that a function uses most are looked up where they are loaded, and the answers kept in registers.
// The others are looked up for each batch.
#pragma once

#include "inject/kernels/ptx/passes.h"

// It also tells the host, by the manifest, which windows a kernel needs.
extern const struct pass lookups_pass;

// Sets #start to the root, and #end to its ready end. If it has no window, that is below any address.
// `is_loaded` says that every way here has loaded the root, which need not be so for one of two.
void lookups_put_ready_range(struct writer *writer, uint32_t root, bool is_loaded);
// Sets #start and #end to the bounds of the root's window. If it has none, they take in every address.
void lookups_put_bounds(struct writer *writer, uint32_t root);

// Asks the host for the window of a root of the function that is being written. It fills in the kernel.
void lookups_add_to_manifest(struct writer *writer, struct manifest_root entry);
