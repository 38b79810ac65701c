#include "analyse/symbols/tail_calls.h"

#include "analyse/symbols/names.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NESTING = 64 };

// DWARF 5 has its own names for what GNU added to DWARF 4.
static bool read_site(Dwarf_Die *die, Dwarf_Addr *call, Dwarf_Die *callee) {
  bool is_old = dwarf_tag(die) == DW_TAG_GNU_call_site;
  Dwarf_Attribute attribute;
  if (!is_old && dwarf_tag(die) != DW_TAG_call_site) return false;
  if (!dwarf_formaddr(dwarf_attr(die, is_old ? DW_AT_low_pc : DW_AT_call_return_pc, &attribute), call))
    --*call;
  else if (dwarf_formaddr(dwarf_attr(die, DW_AT_call_pc, &attribute), call))
    return false;
  return dwarf_formref_die(dwarf_attr(die, is_old ? DW_AT_abstract_origin : DW_AT_call_origin, &attribute),
                           callee);
}

static const char *symbol_of(Dwarf_Die *function) {
  Dwarf_Attribute attribute;
  const char *name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
  return name ? name : dwarf_diename(function);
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

// A callee in another source file, or one that was also inlined somewhere, is known by name only.
static void find_callees_by_name(Dwfl_Module *file, struct query *queries, size_t count) {
  struct table starts = {0};
  for (struct query *query = queries; query < queries + count; query++)
    if (query->callee_symbol && !query->callee)
      *table_slot(&starts, query->callee_symbol, strlen(query->callee_symbol)) = queries;
  for (int i = 1, total = starts.count ? dwfl_module_getsymtab(file) : 0; i < total; i++) {
    GElf_Sym symbol;
    GElf_Addr start;
    const char *name = dwfl_module_getsym_info(file, i, &symbol, &start, NULL, NULL, NULL);
    if (!name || !symbol.st_size || GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
        !table_get(&starts, name, strlen(name)))
      continue;
    void **slot = table_slot(&starts, name, strlen(name));
    *slot = *slot == queries ? (void *)start : NULL; // two functions of one name cannot be told apart
  }
  for (struct query *query = queries; query < queries + count; query++) {
    void *start = query->callee_symbol && !query->callee
                      ? table_get(&starts, query->callee_symbol, strlen(query->callee_symbol))
                      : NULL;
    if (start && start != queries) query->callee = (uintptr_t)start;
  }
  table_free(&starts, NULL);
}

static void add_from_scope(struct code *code, struct address *caller, Dwarf_Die *scope, Dwarf_Addr bias,
                           int nesting) {
  Dwarf_Die die, callee;
  Dwarf_Addr call;
  for (int more = dwarf_child(scope, &die); !more; more = dwarf_siblingof(&die, &die)) {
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
  struct address *starts = memory_zeroed(count * sizeof *starts);
  LIST(struct query) callees = {0};
  for (size_t i = 0; i < count; i++) {
    starts[i].offset = queries[i].callee;
    if (queries[i].callee) LIST_ADD(callees)->address = &starts[i];
  }
  LIST_SORT(callees, query_compare);
  if (callees.count) debug_info_find_scopes(dwarf, bias, callees.items, callees.count);
  LIST_EACH (callee, callees) {
    if (callee->scopes.count)
      add_from_scope(code, queries[callee->address - starts].address, callee->scopes.items, bias, 0);
    free(callee->scopes.items);
  }
  free(callees.items);
  free(starts);
}
