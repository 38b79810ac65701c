#include "analyse/symbols/shape.h"

#include "analyse/symbols/code.h"

#include <dwarf.h>
#include <string.h>

enum { SHORT_LINES = 3, LONG_LINES = 30, LINE_WINDOW = 256, MOST_LINKS = 32 };

enum value { VALUE_OTHER, VALUE_INTEGER, VALUE_NUMBER, VALUE_OBJECT, VALUE_OPAQUE, VALUE_ARRAY, VALUE_OUT };

static bool follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target) {
  Dwarf_Attribute link;
  return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &link), target);
}

static enum value pointer_to(enum value target) {
  if (target == VALUE_OTHER) return VALUE_OPAQUE;
  if (target == VALUE_INTEGER || target == VALUE_NUMBER) return VALUE_ARRAY;
  return target == VALUE_OBJECT ? VALUE_OBJECT : VALUE_OUT;
}

// Classifies the type that `die` has. VALUE_OTHER includes void and structures whose content is hidden.
static enum value value_of(Dwarf_Die die) {
  int pointers = 0;
  enum value value = VALUE_OTHER;
  for (int links = 0; value == VALUE_OTHER && links < MOST_LINKS && follow(&die, DW_AT_type, &die); links++) {
    int tag = dwarf_tag(&die);
    const char *name = dwarf_diename(&die);
    Dwarf_Attribute attribute;
    Dwarf_Word encoding = 0;
    if (tag == DW_TAG_typedef && name && !strncmp(name, "CUdeviceptr", strlen("CUdeviceptr"))) {
      value = VALUE_OPAQUE;
    } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_array_type) {
      pointers++;
    } else if (tag == DW_TAG_reference_type) { // to a pointer it is an out parameter; otherwise just a value
      Dwarf_Die target;
      pointers += follow(&die, DW_AT_type, &target) && !dwarf_peel_type(&target, &target) &&
                  dwarf_tag(&target) == DW_TAG_pointer_type;
    } else if (tag == DW_TAG_base_type) {
      dwarf_formudata(dwarf_attr(&die, DW_AT_encoding, &attribute), &encoding);
      value = encoding == DW_ATE_signed || encoding == DW_ATE_unsigned ? VALUE_INTEGER : VALUE_NUMBER;
    } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type) {
      if (!dwarf_hasattr(&die, DW_AT_declaration)) value = VALUE_OBJECT;
    } else if (tag == DW_TAG_enumeration_type || tag == DW_TAG_subroutine_type) {
      return VALUE_OTHER;
    }
  }
  if (pointers > 1) return VALUE_OUT;
  return pointers ? pointer_to(value) : value;
}

static uint32_t signature_shape(Dwarf_Die *function) {
  Dwarf_Die origin = *function, parameter;
  for (int links = 0; links < MOST_LINKS && dwarf_hasattr(&origin, DW_AT_abstract_origin); links++)
    if (!follow(&origin, DW_AT_abstract_origin, &origin)) break;
  enum value returned = value_of(origin);
  uint32_t shape = returned == VALUE_OPAQUE || returned == VALUE_ARRAY ? SHAPE_GIVES_HANDLE
                   : returned == VALUE_OBJECT                          ? SHAPE_GIVES_OBJECT
                                                                       : 0;
  int outs = 0;
  for (int more = dwarf_child(&origin, &parameter); !more; more = dwarf_siblingof(&parameter, &parameter)) {
    if (dwarf_tag(&parameter) != DW_TAG_formal_parameter) continue;
    enum value value = value_of(parameter);
    if (dwarf_hasattr_integrate(&parameter, DW_AT_artificial)) {
      if (value == VALUE_OBJECT) shape |= SHAPE_GIVES_OBJECT;
      continue;
    }
    outs += value == VALUE_OUT;
    shape |= value == VALUE_INTEGER ? SHAPE_TAKES_INTEGER : value == VALUE_ARRAY ? SHAPE_TAKES_ARRAY : 0;
    shape |= value == VALUE_OPAQUE ? SHAPE_TAKES_OPAQUE : 0;
  }
  return outs == 1 ? shape | SHAPE_GIVES_HANDLE : shape;
}

static size_t first_row_at(Dwarf_Lines *rows, size_t count, Dwarf_Addr address) {
  size_t low = 0;
  while (low < count) {
    Dwarf_Addr middle = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, (low + count) / 2), &middle);
    if (middle < address)
      low = (low + count) / 2 + 1;
    else
      count = (low + count) / 2;
  }
  return low;
}

// How many lines of the function's own text have code.
static size_t count_lines(Dwarf_Die *unit, Dwarf_Die *function, const char *file) {
  Dwarf_Lines *rows;
  size_t row_count, count = 0;
  int first;
  if (!file || dwarf_decl_line(function, &first) || dwarf_getsrclines(unit, &rows, &row_count)) return 0;
  bool seen[LINE_WINDOW] = {0};
  Dwarf_Addr base, start, end, address;
  for (ptrdiff_t range = 0; (range = dwarf_ranges(function, range, &base, &start, &end)) > 0;)
    for (size_t i = first_row_at(rows, row_count, start); i < row_count; i++) {
      Dwarf_Line *row = dwarf_onesrcline(rows, i);
      int line;
      bool ends_sequence;
      if (dwarf_lineaddr(row, &address) || address >= end) break;
      const char *source = dwarf_linesrc(row, NULL, NULL);
      if (dwarf_lineno(row, &line) || dwarf_lineendsequence(row, &ends_sequence) || ends_sequence ||
          line < first || line - first >= LINE_WINDOW || !source || strcmp(source, file) != 0)
        continue;
      count += !seen[line - first];
      seen[line - first] = true;
    }
  return count;
}

// Line tables alone (-g1) name functions but say nothing of their types.
static bool has_types(Dwarf_Die *function) {
  Dwarf_Die unit, child;
  if (dwarf_hasattr_integrate(function, DW_AT_type)) return true;
  if (!dwarf_diecu(function, &unit, NULL, NULL)) return false;
  for (int more = dwarf_child(&unit, &child); !more; more = dwarf_siblingof(&child, &child))
    if (dwarf_tag(&child) == DW_TAG_base_type) return true;
  return false;
}

uint32_t shape_of(Dwarf_Die *unit, Dwarf_Die *function, const char *file) {
  if (!has_types(function)) return 0;
  size_t lines = count_lines(unit, function, file);
  return SHAPE_KNOWN | signature_shape(function) | (lines <= SHORT_LINES ? SHAPE_SHORT : 0) |
         (lines > LONG_LINES ? SHAPE_LONG : 0);
}
