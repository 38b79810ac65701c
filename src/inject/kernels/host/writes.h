// Follows what is written other than by checked kernels. Everything here needs the lock.
//
// To mark a byte too early only hides a fault, while to mark it too late invents one. So a mark is made in
// its stream's order where that can be done, and otherwise at once.
#pragma once

#include "inject/kernels/host/contexts.h"

// For work that may write anywhere. With no stream, the marks are made at once.
void writes_mark_everything(struct context *context, uint64_t stream);
// Once all the context's work is done.
void writes_settle(struct context *context);

// For the nodes of graphs.
void writes_mark_copy(const struct abi_copy_3d *copy);
void writes_mark_fill(const struct abi_fill_node *fill);
