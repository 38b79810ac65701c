// Tells whether an address outside the checker's pages is anybody's. A kernel asks that before an access that
// would otherwise trap and end the run (shadow/wild.ptx). Everything here needs the lock.
#pragma once

#include "inject/kernels/host/contexts.h"

// It does not wait, and needs no current context.
void wild_accesses_answer(struct context *context);

// This holds for the driver's own memory too, such as a module's variables, and still does after a trap.
bool address_is_known_to_driver(uint64_t address);
// Whether it is the driver's, or is mapped in a process whose memory the devices can reach.
bool address_may_be_valid(uint64_t address);
