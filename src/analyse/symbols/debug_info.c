// Every compilation unit's own ranges are read, because Clang writes no .debug_aranges index.
#include "analyse/symbols/debug_info.h"

#include "analyse/symbols/names.h"
#include "analyse/symbols/shape.h"
#include "analyse/symbols/tail_calls.h"
#include "base/invariant.h"
#include "base/order.h"
#include "base/text.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NESTING = 256 };

// One pass over a module's DWARF, which answers all the queries about that module. A DIE is DWARF's name for
// a node of its tree, such as a function or a variable.
struct walk {
  struct code *code; // NULL if only the scopes are wanted
  struct query *queries;
  size_t count;
  Dwarf_Addr bias;
  Dwarf_Die unit;
};

int query_compare(const void *left, const void *right) {
  const struct address *a = ((const struct query *)left)->address;
  const struct address *b = ((const struct query *)right)->address;
  if (a->module != b->module) return order_ascending((uintptr_t)a->module, (uintptr_t)b->module);
  return order_ascending(a->offset, b->offset);
}

size_t query_first_at(const struct query *queries, size_t count, uint64_t offset) {
  size_t low = 0;
  size_t high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (queries[middle].address->offset < offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Returns whether the DIE's code contains any query that has no frames yet. Calls `visit`, if there is one,
// on each of those.
static bool covers(struct walk *walk, Dwarf_Die *die,
                   void (*visit)(struct walk *, struct query *, Dwarf_Die *)) {
  bool any = false;
  Dwarf_Addr base, start, end;
  for (ptrdiff_t range = dwarf_ranges(die, 0, &base, &start, &end); range > 0;
       range = dwarf_ranges(die, range, &base, &start, &end)) {
    if (start <= 1) continue; // linkers give the address 0 or 1 to code that they drop
    size_t first = query_first_at(walk->queries, walk->count, start + walk->bias);
    for (size_t i = first; i < walk->count; i++) {
      struct query *query = &walk->queries[i];
      if (query->address->offset >= end + walk->bias) break;
      if (query->address->frames.count) continue;
      any = true;
      if (visit) visit(walk, query, die);
    }
  }
  return any;
}

// A nested function has a frame of its own, so it starts the list of scopes again.
static void enter_scope(struct walk *walk, struct query *query, Dwarf_Die *die) {
  (void)walk;
  if (dwarf_tag(die) == DW_TAG_subprogram) query->scopes.count = 0;
  *LIST_ADD(query->scopes) = *die;
}

// Fills in the queries' scopes from the tree below `parent`. Nearly all of it has to be visited, because a
// function may be defined anywhere: in a namespace, a class, a Fortran module or another function.
static void find_scopes(struct walk *walk, Dwarf_Die *parent, int nesting) {
  Dwarf_Die die;
  for (int ended = dwarf_child(parent, &die); !ended; ended = dwarf_siblingof(&die, &die)) {
    int tag = dwarf_tag(&die);
    tail_calls_note_site(&die, walk->bias, walk->queries, walk->count);
    if (tag == DW_TAG_subprogram) covers(walk, &die, enter_scope);
    if (tag == DW_TAG_inlined_subroutine && !covers(walk, &die, enter_scope)) continue;
    if (nesting < MOST_NESTING) find_scopes(walk, &die, nesting + 1);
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

static bool is_cpp_symbol(const char *name) { return name && text_starts_with(name, "_Z"); }

static bool is_fortran_module_symbol(const char *name) { return name && strstr(name, "_MOD_"); }

// Returns the fullest name that is known, or NULL. Mangled names come first, because only they have the
// namespace, class or module. Either argument may be NULL.
static char *function_name(Dwarf_Die *scope, const char *symbol) {
  const char *linkage_name = NULL;
  const char *source_name = NULL;
  if (scope) {
    linkage_name = text_attribute(scope, DW_AT_linkage_name);
    if (!linkage_name) linkage_name = text_attribute(scope, DW_AT_MIPS_linkage_name);
    source_name = text_attribute(scope, DW_AT_name);
  }
  if (is_cpp_symbol(linkage_name)) return names_readable(linkage_name);
  if (is_cpp_symbol(symbol) || is_fortran_module_symbol(symbol)) return names_readable(symbol);
  if (is_fortran_module_symbol(linkage_name)) return names_readable(linkage_name);
  // A template's arguments may contain a dot, which names_readable would take for the ending of a clone.
  if (source_name && strchr(source_name, '<')) return text_copy(source_name);
  return names_readable(text_or(source_name, symbol));
}

// Makes a source file's path absolute. Links are followed only if the path needs tidying, so that it
// otherwise stays as the user knows it.
static char *full_path(Dwarf_Die *unit, const char *file) {
  if (!file) return NULL;
  const char *folder = text_attribute(unit, DW_AT_comp_dir);
  while (text_starts_with(file, "./")) file += strlen("./");
  char *path = folder && folder[0] == '/' ? text_path_in(folder, file) : text_copy(file);
  if (!strstr(path, "/.") && !strstr(path, "//")) return path;
  char *real = realpath(path, NULL);
  if (!real) return path;
  free(path);
  return real;
}

// Returns the file that DW_AT_decl_file or DW_AT_call_file names. dwarf_decl_file would do for the first, but
// it aborts on split DWARF.
static const char *file_attribute(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word index;
  if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &index)) return NULL;
  Dwarf_Die unit;
  if (!dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL)) return NULL;
  Dwarf_Files *files;
  if (dwarf_getsrcfiles(&unit, &files, NULL)) return NULL;
  return dwarf_filesrc(files, index, NULL, NULL);
}

// Returns the one operation of a location expression, or NULL if it has more or none.
static const Dwarf_Op *single_operation(Dwarf_Die *die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Op *operations;
  size_t count;
  if (dwarf_getlocation(dwarf_attr(die, name, &attribute), &operations, &count) || count != 1) return NULL;
  return operations;
}

// Whether a local variable contains the byte that is `depth` below the top of its frame.
static bool lies_at(Dwarf_Die *variable, uint64_t depth) {
  const Dwarf_Op *location = single_operation(variable, DW_AT_location);
  if (!location || location->atom != DW_OP_fbreg) return false;
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (!dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type)) return false;
  Dwarf_Word bytes;
  if (dwarf_aggregate_size(&type, &bytes)) return false;
  uint64_t offset_in_variable = -depth - location->number; // wraps round if the byte lies before it
  return offset_in_variable < bytes;
}

// Counts the variables in the scope that lie at that depth, and gives the last one's name.
static int find_local(Dwarf_Die *scope, uint64_t depth, const char **name, int nesting) {
  int found = 0;
  Dwarf_Die die;
  for (int ended = dwarf_child(scope, &die); !ended; ended = dwarf_siblingof(&die, &die)) {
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

// Returns the name of the local variable that the query asks about, or NULL. It can be found only if the
// compiler counts locals from the top of the frame, as GCC does, and no other variable shares its bytes.
static const char *local_name(struct query *query) {
  if (!query->scopes.count) return NULL;
  Dwarf_Die *function = &query->scopes.items[0];
  const Dwarf_Op *frame_base = single_operation(function, DW_AT_frame_base);
  if (!frame_base || frame_base->atom != DW_OP_call_frame_cfa) return NULL;
  const char *name = NULL;
  if (find_local(function, query->address->depth, &name, 0) != 1) return NULL;
  return name;
}

struct source_line {
  const char *file;
  int line;
};

// Looks an address up in the unit's line table. A line that the runtime stated wins over the table's.
static struct source_line line_of_address(const struct walk *walk, const struct address *address,
                                          Dwarf_Die *unit) {
  Dwarf_Line *row = dwarf_getsrc_die(unit, address->offset - walk->bias);
  if (!row) return (struct source_line){0};
  struct source_line source = {.file = dwarf_linesrc(row, NULL, NULL)};
  dwarf_lineno(row, &source.line);
  if (address->stated_line) source.line = (int)address->stated_line;
  return source;
}

// `scope` and `symbol` may be NULL.
static void add_frame(struct walk *walk, struct address *address, Dwarf_Die *scope, const char *symbol,
                      struct source_line source) {
  char *function = function_name(scope, symbol);
  char *path = full_path(&walk->unit, source.file);
  uint32_t shape = 0;
  if (scope) shape = shape_of(&walk->unit, scope, file_attribute(scope, DW_AT_decl_file));
  code_add_frame(walk->code, address, function, path, (uint32_t)source.line, shape);
  free(function);
  free(path);
}

// Adds a frame for each of the query's scopes, innermost first. The line table gives the innermost line, and
// each inlined call says from which line of the next scope it was made.
static void add_frames(struct walk *walk, struct query *query, Dwarf_Die *unit) {
  struct address *address = query->address;
  ASSERT(!address->frames.count);
  if (address->is_variable) {
    if (address->depth) code_add_frame(walk->code, address, local_name(query), NULL, 0, 0);
    return;
  }
  struct source_line source = line_of_address(walk, address, unit);
  for (size_t i = query->scopes.count; i > 1; i--) {
    Dwarf_Die *inlined = &query->scopes.items[i - 1];
    add_frame(walk, address, inlined, NULL, source);
    source.file = file_attribute(inlined, DW_AT_call_file);
    source.line = (int)number_attribute(inlined, DW_AT_call_line);
  }
  Dwarf_Die *function = query->scopes.count ? &query->scopes.items[0] : NULL;
  add_frame(walk, address, function, query->symbol, source);
}

void debug_info_add_frames(struct code *code, Dwarf *dwarf, Dwarf_Addr bias, struct query *queries,
                           size_t count) {
  struct walk walk = {.code = code, .queries = queries, .count = count, .bias = bias};
  Dwarf_CU *unit = NULL;
  while (!dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &walk.unit, NULL)) {
    if (!covers(&walk, &walk.unit, NULL)) continue;
    Dwarf_Die split; // with -gsplit-dwarf, the functions are in a .dwo file
    uint8_t type;
    bool is_split = !dwarf_cu_info(unit, NULL, &type, NULL, &split, NULL, NULL, NULL) &&
                    type == DW_UT_skeleton && dwarf_tag(&split) == DW_TAG_compile_unit;
    find_scopes(&walk, is_split ? &split : &walk.unit, 0);
    if (code) covers(&walk, &walk.unit, add_frames);
  }
}

void debug_info_find_scopes(Dwarf *dwarf, Dwarf_Addr bias, struct query *queries, size_t count) {
  debug_info_add_frames(NULL, dwarf, bias, queries, count);
}
