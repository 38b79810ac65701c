// Finds the tail calls in the functions that addresses call.
//
// A call that ends its function is compiled as a jump and leaves no frame. The debug information still lists
// it.
#pragma once

#include "analyse/symbols/debug_info.h"

#include <elfutils/libdwfl.h>

// If `die` describes the call at one of the queries, notes its callee there.
void tail_calls_note_site(Dwarf_Die *die, Dwarf_Addr bias, struct query *queries, size_t count);

// Adds to each query's address the tail calls of its callee. Their addresses are left to be symbolised.
void tail_calls_add(struct code *code, Dwfl_Module *file, struct query *queries, size_t count);
