// Finds source lines, and the inlined calls that lead to them, in a module's DWARF.
#pragma once

#include "analyse/symbols/code.h"

#include <elfutils/libdw.h>

// An address that is being symbolised.
struct query {
  struct address *address;
  const char *symbol; // from the symbol table, or NULL
  const char *callee_symbol;
  Dwarf_Addr callee;      // where the function that it calls starts, or 0
  LIST(Dwarf_Die) scopes; // its function, then each call inlined there
};

// Orders queries by module, then offset.
int query_compare(const void *left, const void *right);

// The first of the queries, which are in order of offset, that is not below `offset`.
size_t query_first_at(const struct query *queries, size_t count, uint64_t offset);

// Adds frames to the addresses that `dwarf` covers. `bias` is what its addresses lack to be offsets.
void debug_info_add_frames(struct code *code, Dwarf *dwarf, Dwarf_Addr bias, struct query *queries,
                           size_t count);

// Only fills in the queries' scopes.
void debug_info_find_scopes(Dwarf *dwarf, Dwarf_Addr bias, struct query *queries, size_t count);
