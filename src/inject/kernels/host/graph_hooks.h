// What other hooks need of those for the memory of graphs. These make the program's call, and are called
// without the lock.
#pragma once

#include "inject/kernels/host/hooks.h"

// For cuMemAllocAsync and its like in a stream that is being captured.
hook_function graph_hooks_allocate_in_capture;
// For any free of a graph's allocation, in a capture or not.
hook_function graph_hooks_free;
// For a call that adds this node to the graph in its `graph` operand.
uint32_t graph_hooks_add_node(struct checked_call *call, struct abi_node *node);
