// Works out what calls of cuBLAS, cuBLASLt and NCCL read and write, for the order of streams and for the
// kernel checker. In a process that has one stream and no checker, they are only passed on.
#pragma once

#include "inject/record/core/call.h"

// Makes a call that ends an NCCL group, and so queues the work of the calls in it.
uint64_t libraries_end_group(struct call *call);

// As binding_sibling, for any number of versions of a library. `name` must stay at its address.
void *libraries_sibling(const void *real, const char *name);
