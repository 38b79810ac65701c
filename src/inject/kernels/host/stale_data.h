// Finds a kernel's reads of mapped data that the host has changed and not sent, in OpenACC and OpenMP
// programs.
//
// The checker keeps a snapshot of each mapping's host memory. Before a compute construct, a word is stale if
// the host no longer has the snapshot's value and the device still does. It is then made unwritten in the
// shadow, until a kernel or a copy writes it. So scratch that each side fills before reading it stays quiet,
// and so do values that both sides compute alike.
#pragma once

#include "format/kernel_fault.h"
#include "inject/interface.h"

// These two take the lock. inject/interface.h explains them.
void stale_data_note(enum mapping_news news, uint64_t host, uint64_t bytes);
void stale_data_compare(device_address_finder *find, const void *data);

// If a read of unwritten memory at this address is of stale data, makes the fault say so. Its kind is
// cleared if the host may have changed the data back since. It needs the lock.
bool stale_data_explain(struct kernel_fault *fault, uint64_t address);
// Whether any of the allocation at this address has been stale. It needs the lock.
bool stale_data_is_in(uint64_t address);
