// The blocks whose addresses may have been stored in memory that kernels read. A kernel can reach those
// without being given them (reachable.h). Everything here needs the lock.
//
// An address gets there in a copy from the host, by a kernel that was given it, or by the host's own store to
// memory that the device can read.
#pragma once

#include "inject/kernels/host/images.h"
#include "inject/kernels/host/launch_words.h"
#include "inject/kernels/host/writes.h"

// For a launch of a checked kernel, or one that is put into a graph.
void stored_pointers_note_kernel(const struct kernel *kernel, struct launch_arguments arguments);
// For a copy to the device that has been made or queued. `stream` is 0 for a node of a graph.
void stored_pointers_note_copy(struct box source, uint64_t stream);
// For a copy, perhaps in a graph, whose source is not followed.
void stored_pointers_note_unknown_copy(void);
void stored_pointers_note_value(uint64_t value);
void stored_pointers_note_any(const char *why);
// From now on, work that is queued in a stream may change the source of a copy that is queued behind it.
void stored_pointers_note_host_work(void);
void stored_pointers_note_graph_launch(void);
// For a new allocation or suballocation.
void stored_pointers_note_block(struct range range);

// Shows `visit` the addresses that have been stored since the last call. If any may have been, it gives the
// reason, and otherwise NULL.
const char *stored_pointers_take(void (*visit)(uint64_t address, void *data), void *data);
