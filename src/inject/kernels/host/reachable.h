// What a kernel whose writes leave no mark in the shadow can reach. All of that counts as written once it is
// launched. Everything here needs the lock.
//
// A program's own kernel reaches everything, since it may shift, split or encode its pointers at will. One of
// NVIDIA's reaches the blocks that its arguments point into or near, and those whose addresses may have been
// stored in memory (stored_pointers.h). Where that cannot be told, it reaches everything. A block that is
// wrongly counted in only hides a fault, while one that is wrongly left out would invent a fault.
#pragma once

#include "inject/kernels/host/allocations.h"
#include "inject/kernels/host/images.h"
#include "inject/kernels/host/launch_words.h"

// `block` is a tensor in the allocation, or else all of that.
typedef void block_visitor(struct allocation *allocation, struct range block, void *data);
// Shows `visit` the live blocks that a pointer with this value may stand for.
void reachable_visit_near(uint64_t pointer, block_visitor *visit, void *data);
// No pointer outside this range stands for a block.
struct range reachable_addresses(void);
// Asks the driver.
bool reachable_is_managed(uint64_t address);

// Marks what the kernel can reach, before the shadow is prepared for its launch. `stream` is 0 for a node
// of a graph, and the context may then be NULL. False if it can reach everything, which the caller must mark.
bool reachable_mark(struct context *context, uint64_t stream, const struct kernel *kernel,
                    struct launch_arguments arguments);
// The same for a launch of a graph. What its kernels were given was marked when they were added.
bool reachable_mark_for_graph(struct context *context, uint64_t stream);
