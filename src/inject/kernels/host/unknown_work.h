// Work that a newer driver has, and that we cannot follow. It may write anything, so it makes the checker
// less sure of what is unwritten. Everything here needs the lock.
#pragma once

#include <stdbool.h>

// For a function that has no row. It may also have added a node to a graph.
void unknown_work_note_call(const char *name);
// For any node that is added to a graph or changed, given its ABI_NODE_ type.
void unknown_work_note_node(int type);

// Whether a launch of a graph may do such work.
bool unknown_work_is_in_graphs(void);
