#include "analyse/symbols/tail_calls.h"

#include "analyse/symbols/names.h"
#include "base/invariant.h"
#include "base/text.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NESTING = 64 };

// Reads a call site: an address inside the call instruction, and the function called. Returns false for any
// other DIE. DWARF 5 has its own names for what GNU added to DWARF 4.
static bool read_site(Dwarf_Die *die, Dwarf_Addr *call, Dwarf_Die *callee) {
  unsigned return_address = DW_AT_call_return_pc;
  unsigned origin = DW_AT_call_origin;
  if (dwarf_tag(die) == DW_TAG_GNU_call_site) {
    return_address = DW_AT_low_pc;
    origin = DW_AT_abstract_origin;
  } else if (dwarf_tag(die) != DW_TAG_call_site) {
    return false;
  }
  Dwarf_Attribute attribute;
  if (!dwarf_formaddr(dwarf_attr(die, return_address, &attribute), call))
    *call -= 1;
  else if (dwarf_formaddr(dwarf_attr(die, DW_AT_call_pc, &attribute), call))
    return false;
  return dwarf_formref_die(dwarf_attr(die, origin, &attribute), callee);
}

static const char *symbol_of(Dwarf_Die *function) {
  Dwarf_Attribute attribute;
  const char *name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
  return text_or(name, dwarf_diename(function));
}

void tail_calls_note_site(Dwarf_Die *die, Dwarf_Addr bias, struct query *queries, size_t count) {
  Dwarf_Addr call, base, end;
  Dwarf_Die callee;
  if (!read_site(die, &call, &callee)) return;
  struct query *query = queries + query_first_at(queries, count, call + bias);
  for (; query < queries + count && query->address->offset == call + bias; query++) {
    if (query->address->is_variable) continue;
    query->callee_symbol = symbol_of(&callee);
    if (dwarf_ranges(&callee, 0, &base, &query->callee, &end) > 0) query->callee += bias;
  }
}

struct named_function {
  size_t definitions;
  Dwarf_Addr start;
};

static bool has_only_callee_name(const struct query *query) { return query->callee_symbol && !query->callee; }

// Fills in the entries of `functions`, which maps names to struct named_function, from the symbol table.
static void find_definitions(Dwfl_Module *file, const struct table *functions) {
  int symbol_count = dwfl_module_getsymtab(file);
  for (int i = 1; i < symbol_count; i++) {
    GElf_Sym symbol;
    GElf_Addr start;
    const char *name = dwfl_module_getsym_info(file, i, &symbol, &start, NULL, NULL, NULL);
    if (!name || !symbol.st_size || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    struct named_function *function = table_get(functions, name, strlen(name));
    if (!function) continue;
    function->definitions++;
    function->start = start;
  }
}

// Finds where callees start that the call site knows by name only: those in another source file, and those
// that were also inlined somewhere. Two functions of one name cannot be told apart, so neither is taken.
static void find_callees_by_name(Dwfl_Module *file, struct query *queries, size_t count) {
  struct table functions = {0};
  for (struct query *query = queries; query < queries + count; query++) {
    if (!has_only_callee_name(query)) continue;
    void **slot = table_slot(&functions, query->callee_symbol, strlen(query->callee_symbol));
    if (!*slot) *slot = NEW(struct named_function);
  }
  if (functions.count) find_definitions(file, &functions);
  for (struct query *query = queries; query < queries + count; query++) {
    if (!has_only_callee_name(query)) continue;
    const struct named_function *function =
        table_get(&functions, query->callee_symbol, strlen(query->callee_symbol));
    ASSERT(function);
    if (function->definitions == 1) query->callee = function->start;
  }
  table_free(&functions, free);
}

// Adds to `caller` every tail call that is made in `scope`, or in the code inlined there.
static void add_from_scope(struct code *code, struct address *caller, Dwarf_Die *scope, Dwarf_Addr bias,
                           int nesting) {
  Dwarf_Die die, callee;
  Dwarf_Addr call;
  for (int ended = dwarf_child(scope, &die); !ended; ended = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && nesting < MOST_NESTING)
      add_from_scope(code, caller, &die, bias, nesting + 1);
    bool is_tail = dwarf_hasattr(&die, DW_AT_call_tail_call) || dwarf_hasattr(&die, DW_AT_GNU_tail_call);
    if (!is_tail || !read_site(&die, &call, &callee) || !symbol_of(&callee)) continue;
    char *name = names_readable(symbol_of(&callee));
    code_add_tail_call(code, caller, name, call + bias);
    free(name);
  }
}

void tail_calls_add(struct code *code, Dwfl_Module *file, struct query *queries, size_t count) {
  Dwarf_Addr bias;
  Dwarf *dwarf = dwfl_module_getdwarf(file, &bias);
  find_callees_by_name(file, queries, count);
  // Each callee's start becomes a query of its own, whose outermost scope is the callee's DIE. `starts` runs
  // parallel to `queries`, which leads back to the caller.
  struct address *starts = memory_zeroed(count * sizeof *starts);
  LIST(struct query) callees = {0};
  for (size_t i = 0; i < count; i++) {
    starts[i].offset = queries[i].callee;
    if (queries[i].callee) LIST_ADD(callees)->address = &starts[i];
  }
  LIST_SORT(callees, query_compare);
  if (callees.count) debug_info_find_scopes(dwarf, bias, callees.items, callees.count);
  LIST_EACH (callee, callees) {
    struct address *caller = queries[callee->address - starts].address;
    if (callee->scopes.count) add_from_scope(code, caller, callee->scopes.items, bias, 0);
    free(callee->scopes.items);
  }
  free(callees.items);
  free(starts);
}
