// Kernels can order streams through flags in memory, which no call shows. This tells the analysis where that
// may happen, so that it reports no race there. Everything here needs the lock.
#pragma once

#include "inject/kernels/host/images.h"
#include "inject/kernels/host/launch_words.h"

// The enum flag_use bits of a launch that runs now. A graph has a NULL kernel.
uint32_t flag_order_of_launch(const struct kernel *kernel, struct launch_arguments arguments);
// For a kernel that is put into a graph. What is true of one graph is taken to be true of all.
void flag_order_note_graph_kernel(const struct kernel *kernel, struct launch_arguments arguments);
