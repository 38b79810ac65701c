// A context's table of windows (inject/kernels/shadow/protocol.h), and the host's copy of it. Everything here
// needs the lock and the context.
//
// Changes are gathered, and made by a kernel in a stream's order. A missing window costs time and hides a
// fault, while a wrong one would invent one: where in doubt, there is none.
#pragma once

#include "inject/kernels/host/pools.h"

// What a pointer may reach.
struct reach {
  struct block *block; // the driver's, which holds the pointer
  struct piece own;    // the block that it stands for: that one, with no places, or a pool's
  struct range bounds; // they are wider than that where it may stand for a neighbour
};

void windows_free(struct context *context);

// Gives the key this window, for work that follows in the stream. While its block may hold unwritten bytes,
// the shadow is surveyed now and then.
void windows_open(struct context *context, uint64_t stream, uint64_t key, const struct reach *reach);
// The same for a block's start, whose window holds for any kernel.
void windows_open_block(struct block *block, uint64_t stream);
void windows_close_block(const struct block *block, uint64_t stream);

// For work whose arguments are not known: widens the windows of pools' blocks to the driver's.
void windows_drop_pieces(struct context *context, uint64_t stream);
// For work that finds its pointers in memory: brings a few blocks' windows up to date.
void windows_sweep(struct context *context, uint64_t stream);

// Queues the changes that have been gathered, all of which were for this stream.
void windows_flush(struct context *context, uint64_t stream);

// The block that a window of this serial number stood for. False if that is too long ago.
bool windows_recall(const struct context *context, uint64_t serial, struct piece *own);
