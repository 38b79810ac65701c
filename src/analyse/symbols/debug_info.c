// Every compilation unit's own ranges are read, because Clang writes no .debug_aranges index.
#include "analyse/symbols/debug_info.h"

#include "analyse/symbols/names.h"
#include "analyse/symbols/shape.h"
#include "analyse/symbols/tail_calls.h"
#include "base/text.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NESTING = 256 };

struct search {
  struct code *code;
  struct query *queries;
  size_t count;
  Dwarf_Addr bias;
  Dwarf_Die unit;
};

int query_compare(const void *left, const void *right) {
  const struct address *a = ((const struct query *)left)->address,
                       *b = ((const struct query *)right)->address;
  if (a->module != b->module) return (uintptr_t)a->module < (uintptr_t)b->module ? -1 : 1;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

size_t query_first_at(const struct query *queries, size_t count, uint64_t offset) {
  size_t low = 0;
  while (low < count) {
    size_t middle = (low + count) / 2;
    if (queries[middle].address->offset < offset)
      low = middle + 1;
    else
      count = middle;
  }
  return low;
}

// Calls `visit`, if there is one, on each query still without frames that lies in the DIE's code.
static bool covers(struct search *search, Dwarf_Die *die,
                   void (*visit)(struct search *, struct query *, Dwarf_Die *)) {
  bool any = false;
  Dwarf_Addr base, start, end;
  for (ptrdiff_t range = 0; (range = dwarf_ranges(die, range, &base, &start, &end)) > 0;) {
    if (start <= 1) continue; // code that the linker dropped
    struct query *query =
        search->queries + query_first_at(search->queries, search->count, start + search->bias);
    for (; query < search->queries + search->count && query->address->offset < end + search->bias; query++) {
      if (query->address->frames.count) continue;
      any = true;
      if (visit) visit(search, query, die);
    }
  }
  return any;
}

static void enter_scope(struct search *search, struct query *query, Dwarf_Die *die) {
  (void)search;
  if (dwarf_tag(die) == DW_TAG_subprogram) query->scopes.count = 0;
  *LIST_ADD(query->scopes) = *die;
}

// A function may be defined anywhere: in a namespace, a class, a Fortran module or another function.
static void find_scopes(struct search *search, Dwarf_Die *parent, int nesting) {
  Dwarf_Die die;
  for (int more = dwarf_child(parent, &die); !more; more = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);
    tail_calls_note_site(&die, search->bias, search->queries, search->count);
    bool inside =
        (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && covers(search, &die, enter_scope);
    if ((inside || tag != DW_TAG_inlined_subroutine) && nesting < MOST_NESTING)
      find_scopes(search, &die, nesting + 1);
  }
}

static const char *text_attribute(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

static char *function_name(Dwarf_Die *scope, const char *symbol) {
  const char *name = scope ? text_attribute(scope, DW_AT_linkage_name) : NULL;
  if (!name && scope) name = text_attribute(scope, DW_AT_MIPS_linkage_name);
  if (name && !strncmp(name, "_Z", 2)) return names_readable(name);
  if (symbol && (!strncmp(symbol, "_Z", 2) || strstr(symbol, "_MOD_"))) return names_readable(symbol);
  if (name && strstr(name, "_MOD_")) return names_readable(name);
  name = scope ? text_attribute(scope, DW_AT_name) : NULL;
  if (name && strchr(name, '<')) return text_format("%s", name);
  return name || symbol ? names_readable(name ? name : symbol) : NULL;
}

static char *full_path(Dwarf_Die *unit, const char *file) {
  if (!file) return NULL;
  const char *folder = text_attribute(unit, DW_AT_comp_dir);
  while (!strncmp(file, "./", 2)) file += 2;
  char *path = folder && folder[0] == '/' ? text_path_in(folder, file) : text_copy(file);
  char *real = strstr(path, "/.") || strstr(path, "//") ? realpath(path, NULL) : NULL;
  if (!real) return path;
  free(path);
  return real;
}

// dwarf_decl_file would do for one of these, but it aborts on split DWARF.
static const char *file_attribute(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word index;
  Dwarf_Die unit;
  Dwarf_Files *files;
  if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index) ||
      !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
      dwarf_getsrcfiles(&unit, &files, NULL))
    return NULL;
  return dwarf_filesrc(files, index, NULL, NULL);
}

static bool lies_at(Dwarf_Die *variable, uint64_t depth) {
  Dwarf_Attribute attribute;
  Dwarf_Op *steps;
  Dwarf_Die type;
  Dwarf_Word bytes;
  size_t count;
  return !dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &attribute), &steps, &count) && count == 1 &&
         steps->atom == DW_OP_fbreg &&
         dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) &&
         !dwarf_aggregate_size(&type, &bytes) && -depth - steps->number < bytes;
}

// Counts the variables in the scope that lie at that depth, and gives the last one's name.
static int find_local(Dwarf_Die *scope, uint64_t depth, const char **name, int nesting) {
  int found = 0;
  Dwarf_Die die;
  for (int more = dwarf_child(scope, &die); !more; more = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);
    if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) && lies_at(&die, depth)) {
      *name = text_attribute(&die, DW_AT_name);
      found++;
    } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && nesting < MOST_NESTING) {
      found += find_local(&die, depth, name, nesting + 1);
    }
  }
  return found;
}

// GCC counts a function's variables from its frame's top. Those of different blocks may share a place.
static const char *local_name(struct query *query) {
  Dwarf_Attribute attribute;
  Dwarf_Op *base;
  size_t count;
  const char *name = NULL;
  bool counts_from_top =
      query->scopes.count &&
      !dwarf_getlocation(dwarf_attr(query->scopes.items, DW_AT_frame_base, &attribute), &base, &count) &&
      count == 1 && base->atom == DW_OP_call_frame_cfa;
  return counts_from_top && find_local(query->scopes.items, query->address->depth, &name, 0) == 1 ? name
                                                                                                  : NULL;
}

static void add_frames(struct search *search, struct query *query, Dwarf_Die *unit) {
  if (query->address->is_variable) {
    if (query->address->depth) code_add_frame(search->code, query->address, local_name(query), NULL, 0, 0);
    return;
  }
  Dwarf_Line *row = dwarf_getsrc_die(unit, query->address->offset - search->bias);
  const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
  int line = 0;
  if (row) dwarf_lineno(row, &line);
  if (row && query->address->stated_line) line = (int)query->address->stated_line;
  size_t left = query->scopes.count;
  do {
    Dwarf_Die *scope = left ? &query->scopes.items[--left] : NULL;
    char *function = function_name(scope, left ? NULL : query->symbol), *path = full_path(unit, file);
    code_add_frame(search->code, query->address, function, path, (uint32_t)line,
                   scope ? shape_of(unit, scope, file_attribute(scope, DW_AT_decl_file)) : 0);
    free(function);
    free(path);
    if (left) {
      file = file_attribute(scope, DW_AT_call_file);
      line = (int)number_attribute(scope, DW_AT_call_line);
    }
  } while (left);
}

void debug_info_add_frames(struct code *code, Dwarf *dwarf, Dwarf_Addr bias, struct query *queries,
                           size_t count) {
  struct search search = {.code = code, .queries = queries, .count = count, .bias = bias};
  Dwarf_CU *unit = NULL;
  while (!dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &search.unit, NULL)) {
    if (!covers(&search, &search.unit, NULL)) continue;
    Dwarf_Die split; // with -gsplit-dwarf, the functions are in a .dwo file
    uint8_t type;
    bool is_split = !dwarf_cu_info(unit, NULL, &type, NULL, &split, NULL, NULL, NULL) &&
                    type == DW_UT_skeleton && dwarf_tag(&split) == DW_TAG_compile_unit;
    find_scopes(&search, is_split ? &split : &search.unit, 0);
    if (code) covers(&search, &search.unit, add_frames);
  }
}

void debug_info_find_scopes(Dwarf *dwarf, Dwarf_Addr bias, struct query *queries, size_t count) {
  debug_info_add_frames(NULL, dwarf, bias, queries, count);
}
