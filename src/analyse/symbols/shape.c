#include "analyse/symbols/shape.h"

#include "analyse/symbols/code.h"

#include <dwarf.h>
#include <string.h>

enum { SHORT_LINES = 3, LONG_LINES = 30, LINE_WINDOW = 256, MOST_LINKS = 32 };

// What a parameter or a result is, as far as that helps to recognise a wrapper.
enum value {
  VALUE_OTHER, // also void, and a structure whose content is hidden
  VALUE_INTEGER,
  VALUE_NUMBER, // any other basic type
  VALUE_OBJECT, // a structure, or a pointer to one
  VALUE_OPAQUE, // a void pointer or a handle
  VALUE_ARRAY,  // a pointer to numbers
  VALUE_OUT,    // a pointer to a pointer or handle, through which a function can store one
};

static bool follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *target) {
  Dwarf_Attribute link;
  return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &link), target);
}

static enum value pointer_to(enum value target) {
  switch (target) {
  case VALUE_OTHER: return VALUE_OPAQUE;
  case VALUE_INTEGER:
  case VALUE_NUMBER: return VALUE_ARRAY;
  case VALUE_OBJECT: return VALUE_OBJECT;
  default: return VALUE_OUT;
  }
}

static bool refers_to_pointer(Dwarf_Die *reference) {
  Dwarf_Die target;
  return follow(reference, DW_AT_type, &target) && !dwarf_peel_type(&target, &target) &&
         dwarf_tag(&target) == DW_TAG_pointer_type;
}

static bool is_integer(Dwarf_Die *base_type) {
  Dwarf_Attribute attribute;
  Dwarf_Word encoding = 0;
  dwarf_formudata(dwarf_attr(base_type, DW_AT_encoding, &attribute), &encoding);
  return encoding == DW_ATE_signed || encoding == DW_ATE_unsigned;
}

// CUdeviceptr is declared as an integer, but is used as a void pointer.
static bool is_device_pointer(Dwarf_Die *type_definition) {
  const char *name = dwarf_diename(type_definition);
  return name && !strncmp(name, "CUdeviceptr", strlen("CUdeviceptr"));
}

// Classifies the type that `die` has, by following it through pointers, qualifiers and typedefs.
static enum value value_of(Dwarf_Die die) {
  int pointers = 0;
  enum value value = VALUE_OTHER;
  for (int links = 0; value == VALUE_OTHER && links < MOST_LINKS; links++) {
    if (!follow(&die, DW_AT_type, &die)) break;
    switch (dwarf_tag(&die)) {
    case DW_TAG_typedef:
      if (is_device_pointer(&die)) value = VALUE_OPAQUE;
      break;
    case DW_TAG_pointer_type:
    case DW_TAG_array_type: pointers++; break;
    case DW_TAG_reference_type: // a reference to a pointer is an out parameter; any other is just a value
      if (refers_to_pointer(&die)) pointers++;
      break;
    case DW_TAG_base_type: value = is_integer(&die) ? VALUE_INTEGER : VALUE_NUMBER; break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
      if (!dwarf_hasattr(&die, DW_AT_declaration)) value = VALUE_OBJECT;
      break;
    case DW_TAG_enumeration_type:
    case DW_TAG_subroutine_type: return VALUE_OTHER;
    default: break;
    }
  }
  if (pointers > 1) return VALUE_OUT;
  if (pointers == 1) return pointer_to(value);
  return value;
}

// Returns the enum shape flags that follow from a function's result and parameters.
static uint32_t signature_shape(Dwarf_Die *function) {
  // An inlined or cloned function may have lost parameters. Its abstract origin has them all.
  Dwarf_Die origin = *function;
  for (int links = 0; links < MOST_LINKS && dwarf_hasattr(&origin, DW_AT_abstract_origin); links++)
    if (!follow(&origin, DW_AT_abstract_origin, &origin)) break;

  uint32_t shape = 0;
  enum value returned = value_of(origin);
  if (returned == VALUE_OPAQUE || returned == VALUE_ARRAY) shape |= SHAPE_GIVES_HANDLE;
  if (returned == VALUE_OBJECT) shape |= SHAPE_GIVES_OBJECT;

  int out_parameters = 0;
  Dwarf_Die parameter;
  for (int ended = dwarf_child(&origin, &parameter); !ended;
       ended = dwarf_siblingof(&parameter, &parameter)) {
    if (dwarf_tag(&parameter) != DW_TAG_formal_parameter) continue;
    enum value value = value_of(parameter);
    if (dwarf_hasattr_integrate(&parameter, DW_AT_artificial)) { // such as `this`
      if (value == VALUE_OBJECT) shape |= SHAPE_GIVES_OBJECT;
      continue;
    }
    if (value == VALUE_OUT) out_parameters++;
    if (value == VALUE_INTEGER) shape |= SHAPE_TAKES_INTEGER;
    if (value == VALUE_ARRAY) shape |= SHAPE_TAKES_ARRAY;
    if (value == VALUE_OPAQUE) shape |= SHAPE_TAKES_OPAQUE;
  }
  if (out_parameters == 1) shape |= SHAPE_GIVES_HANDLE;
  return shape;
}

// Returns the index of the first row of a line table that is not below `address`.
static size_t first_row_at(Dwarf_Lines *rows, size_t count, Dwarf_Addr address) {
  size_t low = 0;
  size_t high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    Dwarf_Addr middle_address = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, middle), &middle_address);
    if (middle_address < address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

// Reads a row's line. Returns false if the row stands for no code, or for code of another file.
static bool read_line_in(Dwarf_Line *row, const char *file, int *line) {
  bool ends_sequence;
  if (dwarf_lineendsequence(row, &ends_sequence) || ends_sequence) return false;
  const char *source = dwarf_linesrc(row, NULL, NULL);
  return source && !strcmp(source, file) && !dwarf_lineno(row, line);
}

// Counts the lines of the function's own text that have code. DWARF does not say where that text ends, so
// the LINE_WINDOW lines from its declaration on are taken to be its own.
static size_t count_lines(Dwarf_Die *unit, Dwarf_Die *function, const char *file) {
  int first_line;
  if (!file || dwarf_decl_line(function, &first_line)) return 0;
  Dwarf_Lines *rows;
  size_t row_count;
  if (dwarf_getsrclines(unit, &rows, &row_count)) return 0;

  size_t count = 0;
  bool seen[LINE_WINDOW] = {0};
  Dwarf_Addr base, start, end;
  for (ptrdiff_t range = dwarf_ranges(function, 0, &base, &start, &end); range > 0;
       range = dwarf_ranges(function, range, &base, &start, &end)) {
    for (size_t i = first_row_at(rows, row_count, start); i < row_count; i++) {
      Dwarf_Line *row = dwarf_onesrcline(rows, i);
      Dwarf_Addr address;
      if (dwarf_lineaddr(row, &address) || address >= end) break;
      int line;
      if (!read_line_in(row, file, &line) || line < first_line || line - first_line >= LINE_WINDOW) continue;
      if (!seen[line - first_line]) count++;
      seen[line - first_line] = true;
    }
  }
  return count;
}

// Line tables alone (-g1) name functions but say nothing of their types.
static bool has_types(Dwarf_Die *function) {
  Dwarf_Die unit, child;
  if (dwarf_hasattr_integrate(function, DW_AT_type)) return true;
  if (!dwarf_diecu(function, &unit, NULL, NULL)) return false;
  for (int ended = dwarf_child(&unit, &child); !ended; ended = dwarf_siblingof(&child, &child))
    if (dwarf_tag(&child) == DW_TAG_base_type) return true;
  return false;
}

uint32_t shape_of(Dwarf_Die *unit, Dwarf_Die *function, const char *file) {
  if (!has_types(function)) return 0;
  size_t lines = count_lines(unit, function, file);
  uint32_t shape = SHAPE_KNOWN | signature_shape(function);
  if (lines <= SHORT_LINES) shape |= SHAPE_SHORT;
  if (lines > LONG_LINES) shape |= SHAPE_LONG;
  return shape;
}
