// The program's virtual memory: the address ranges that it reserves, and the mappings in them. Everything
// here needs the lock.
//
// A reservation that has had a mapping is one allocation, so that pointers and pools may span its mappings.
// Only its mapped pages are in the shadow, as usable and written. An access to any other is wild
// (wild_accesses.h).
#pragma once

#include "inject/kernels/host/suballocations.h"

// The reservation together with those that touch it, since a program may extend one by reserving the next.
struct range mappings_joined_reservations(const struct allocation *reservation);

// What an access at this unmapped address most likely meant: the mapping that was there, or else the nearest
// run of mappings that touch. Its start is 0 if there is none.
struct suballocation mappings_meant_by(uint64_t address);
