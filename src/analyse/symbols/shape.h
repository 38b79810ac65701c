// Reads from debug information what a function takes and gives, which tells a wrapper from other code.
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

// The enum shape flags of a subprogram or an inlined subroutine that is written in `file`. `unit` has the
// line table.
uint32_t shape_of(Dwarf_Die *unit, Dwarf_Die *function, const char *file);
