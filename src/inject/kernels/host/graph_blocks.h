// The allocations that graphs make. Everything here needs the lock.
//
// Such an allocation has its address for as long as its graph lasts, but its memory only from when a launch
// reaches its node. Nothing is added to the program's graphs, so the shadow shows it as usable and written
// all that time. Its release is known only to the windows of later launches.
#pragma once

#include "inject/kernels/host/suballocations.h"

// Follows the allocation that this call has put into the graph.
void graph_blocks_add(const struct checked_call *call, uint64_t graph, struct allocation wanted);
// For a free that this call puts into the graph, or with a graph of 0 makes now.
void graph_blocks_note_free(const struct checked_call *call, uint64_t graph, uint64_t start);

// `heir` is a graph or an executable graph, which now has the allocations of `graph` in addition to its own.
void graph_blocks_share(uint64_t graph, uint64_t heir);
void graph_blocks_let_go(uint64_t graph);
void graph_blocks_let_go_of_all(void);
// Those that no graph has any more are kept until this, for the faults of a launch that is still running. It
// must come before their addresses can be used again.
void graph_blocks_forget_orphans(void);
extern _Atomic bool graph_blocks_have_orphans; // it can be read without the lock

void graph_blocks_note_launch(const struct context *context);
// What a pointer into the allocation stands for, in a kernel that is being launched into this stream.
struct suballocation graph_blocks_target(const struct allocation *allocation, uint64_t stream);
