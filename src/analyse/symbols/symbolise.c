#include "analyse/symbols/symbolise.h"

#include "analyse/symbols/debug_info.h"
#include "analyse/symbols/names.h"
#include "analyse/symbols/tail_calls.h"
#include "base/invariant.h"
#include "base/text.h"

#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// Compares build IDs, because a file that was rebuilt after the run would give wrong lines.
static bool is_the_file_that_ran(Dwfl_Module *file, const struct module *module) {
  const unsigned char *bits;
  GElf_Addr unused;
  dwfl_module_getelf(file, &unused);
  int length = dwfl_module_build_id(file, &bits, &unused);
  char hex[2 * 64 + 1] = "";
  for (size_t i = 0; (int)i < length && 2 * i + 1 < sizeof hex; i++)
    snprintf(hex + 2 * i, 3, "%02x", bits[i]);
  return !strcmp(hex, module->build_id);
}

// Gives each query the symbol that contains it; of several, a global one. One pass over the symbol table
// serves all addresses, where libdw's own look-up makes a pass for each.
static void find_symbols(Dwfl_Module *file, struct query *queries, size_t count) {
  int symbol_count = dwfl_module_getsymtab(file);
  for (int i = 1; i < symbol_count; i++) {
    GElf_Sym symbol;
    GElf_Addr start;
    const char *name = dwfl_module_getsym_info(file, i, &symbol, &start, NULL, NULL, NULL);
    if (!name || !*name) continue;
    int type = GELF_ST_TYPE(symbol.st_info);
    if (type != STT_FUNC && type != STT_OBJECT && type != STT_TLS) continue;
    if (type == STT_TLS) start = THREAD_LOCAL_BIT | symbol.st_value;
    for (size_t at = query_first_at(queries, count, start); at < count; at++) {
      struct query *query = &queries[at];
      if (query->address->offset - start >= symbol.st_size) break;
      if (query->address->depth) continue; // a local variable has no symbol
      if (!query->symbol || GELF_ST_BIND(symbol.st_info) == STB_GLOBAL) query->symbol = name;
    }
  }
}

// Whether this is main, a clone such as "main.cold", or a Fortran main program. An OpenMP region that was
// outlined from one of those is not.
static bool is_main(const char *symbol) {
  if (strstr(symbol, "_omp_fn")) return false;
  return !strcmp(symbol, "main") || text_starts_with(symbol, "main.") || text_starts_with(symbol, "MAIN_");
}

// A callback for libdwfl that keeps it from searching for separate debug files.
static int no_debug_file(Dwfl_Module *file, void **data, const char *name, Dwarf_Addr base, const char *path,
                         const char *link, GElf_Word checksum, char **found) {
  (void)file, (void)data, (void)name, (void)base, (void)path, (void)link, (void)checksum, (void)found;
  return -1;
}

// Gives an address that the debug information does not cover a frame from its symbol, and marks main.
static void finish_query(struct code *code, struct query *query) {
  struct address *address = query->address;
  if (!address->frames.count) {
    char *function = names_readable(query->symbol);
    code_add_frame(code, address, function, NULL, 0, 0);
    free(function);
  }
  if (query->symbol && is_main(query->symbol))
    address->frames.items[address->frames.count - 1].shape |= SHAPE_MAIN;
  free(query->scopes.items);
}

// The queries are all of one module, and in order of offset.
static void symbolise_module(struct code *code, struct query *queries, size_t count, bool with_lines,
                             bool with_tails) {
  struct module *module = queries->address->module;
  ASSERT(queries[count - 1].address->module == module);
  Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                              .find_debuginfo = with_lines ? dwfl_standard_find_debuginfo : no_debug_file};
  Dwfl *reader = dwfl_begin(&callbacks);
  if (!reader) memory_exhausted();
  struct stat status;
  bool exists = !stat(module->path, &status) && S_ISREG(status.st_mode);
  Dwfl_Module *file = exists ? dwfl_report_elf(reader, module->path, module->path, -1, 0, true) : NULL;
  dwfl_report_end(reader, NULL, NULL);
  if (file && is_the_file_that_ran(file, module)) {
    find_symbols(file, queries, count);
    Dwarf_Addr bias;
    Dwarf *dwarf = with_lines ? dwfl_module_getdwarf(file, &bias) : NULL;
    if (dwarf) debug_info_add_frames(code, dwarf, bias, queries, count);
    if (dwarf && with_tails) tail_calls_add(code, file, queries, count);
  } else {
    module->changed = with_lines && module->path[0] == '/';
  }
  for (size_t i = 0; i < count; i++) finish_query(code, &queries[i]);
  dwfl_end(reader);
}

// Symbolises the addresses that were added since the last call, opening each module's file once.
static void symbolise_new(struct code *code, bool (*wants_lines)(const struct module *), bool with_tails) {
  LIST(struct query) queries = {0};
  for (; code->symbolised < code->addresses.count; code->symbolised++) {
    struct address *address = code->addresses.items[code->symbolised];
    if (!address->frames.count) LIST_ADD(queries)->address = address;
  }
  LIST_SORT(queries, query_compare);
  for (size_t first = 0, end = 0; first < queries.count; first = end) {
    const struct module *module = queries.items[first].address->module;
    while (end < queries.count && queries.items[end].address->module == module) end++;
    symbolise_module(code, queries.items + first, end - first, wants_lines(module), with_tails);
  }
  free(queries.items);
}

// The second round is for the tail calls that the first found.
void symbolise(struct code *code, bool (*wants_lines)(const struct module *)) {
  symbolise_new(code, wants_lines, true);
  symbolise_new(code, wants_lines, false);
}
