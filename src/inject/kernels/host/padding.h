// Decides how much padding an allocation gets, and hides it from the processes that import the allocation.
// Everything here needs the lock.
//
// Padding cannot be taken back while the program has the allocation. So each context has a fixed budget for
// it, and once that is spent an allocation gets only what the driver would have left unused.
#pragma once

#include "inject/kernels/host/allocations.h"

// The size to ask the driver for. It is `bytes` itself, or at least LEAST_PADDING more.
uint64_t padding_choose_size(const struct context *context, enum allocation_kind kind, uint64_t bytes);
// Whether the budget has room for an allocation to grow from the first size to the second.
bool padding_is_affordable(const struct context *context, enum allocation_kind kind, uint64_t bytes,
                           uint64_t padded_bytes);
// Whether it has room for padding that takes this much device memory.
bool padding_has_room_for(const struct context *context, uint64_t cost);
// How much of the budget is left.
uint64_t padding_unspent(const struct context *context);

void padding_charge(struct allocation *allocation);
// It may be called more than once.
void padding_refund(struct allocation *allocation);

// Leaves the allocation's size in its padding, where an importer finds it. This waits.
void padding_publish_size(struct allocation *allocation);
// For memory that the current context has just imported.
void padding_note_import(uint64_t start);
void padding_forget_import(uint64_t start);
// The imported allocation that holds the address in its bytes or its padding, or an empty range. The range
// leaves the padding out.
struct range padding_import_at(uint64_t address);
