#include "inject/kernels/ptx/frames.h"

#include "inject/kernels/ptx/analysis.h"

#include <stdlib.h>
#include <sys/param.h>

enum { NO_SLOT = -1, POINTER_BYTES = 8 };

// A register that holds the address of an array. Several may hold that of one.
struct array_register {
  struct fixed_address address;
  uint32_t name;
};

typedef LIST(const struct statement *) statement_list;

static bool is_frame_register(struct slice text) { return slice_is_among(text, "%SP %SPL"); }

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int by_address(const void *left, const void *right) {
  const struct array_register *a = left;
  const struct array_register *b = right;
  int order = compare_numbers(a->address.variable, b->address.variable);
  if (!order) order = compare_numbers(a->address.offset, b->address.offset);
  if (!order) order = compare_numbers(a->name, b->name);
  return order;
}

// Whether the register is always the frame's register plus a number that lies inside the frame.
static bool holds_array(const struct analysis *analysis, uint32_t name) {
  const struct statement *definition = analysis->values.definitions[name];
  if (!definition || !statement_is(definition, "add")) return false;
  if (!is_frame_register(unit_operand(analysis->unit, definition, 1)->text)) return false;
  struct fixed_address address = analysis->values.fixed[name];
  const struct name *frame = unit_name(analysis->unit, address.variable);
  return frame->space == SPACE_LOCAL && frame->bytes <= INT32_MAX && (uint64_t)address.offset < frame->bytes;
}

static bool are_same_address(struct fixed_address a, struct fixed_address b) {
  return a.variable == b.variable && a.offset == b.offset;
}

void frames_find_arrays(struct analysis *analysis) {
  struct values *values = &analysis->values;
  LIST(struct array_register) registers = {0};
  for (uint32_t name = 1; name < analysis->unit->names.count; name++)
    if (holds_array(analysis, name))
      *LIST_ADD(registers) = (struct array_register){values->fixed[name], name};
  LIST_SORT(registers, by_address);

  // The registers from `first` up to `next` hold one array, and the first of them stands for it.
  size_t first = 0;
  while (first < registers.count) {
    struct fixed_address start = registers.items[first].address;
    size_t next = first + 1;
    while (next < registers.count && are_same_address(registers.items[next].address, start)) next++;
    int64_t end = (int64_t)unit_name(analysis->unit, start.variable)->bytes;
    if (next < registers.count && registers.items[next].address.variable == start.variable)
      end = registers.items[next].address.offset;
    for (size_t i = first; i < next; i++) {
      values->origins[registers.items[i].name] = registers.items[first].name;
      values->array_bytes[registers.items[i].name] = (uint32_t)(end - start.offset);
    }
    first = next;
  }
  free(registers.items);
}

// The offset at which a load or store uses the frame directly. It is negative for any other statement.
static int64_t slot_of(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "ld st")) return NO_SLOT;
  const struct ptx_operand *address = unit_operand(unit, statement, statement_is(statement, "ld") ? 1 : 0);
  struct slice base = unit_name(unit, unit_name_in(unit, address))->text;
  if (!address->is_simple || !is_frame_register(base)) return NO_SLOT;
  return address->number;
}

// Any other use of the frame's registers gives an address, through which all from there on may be stored to.
static int64_t lowest_address_taken(const struct unit *unit, const struct function *function) {
  int64_t lowest = INT64_MAX;
  STATEMENT_EACH (statement, unit, function) {
    if (slice_is(unit_operand(unit, statement, 0)->text, "%SP")) continue; // it is set from %SPL
    for (size_t i = 1; i < statement->operand_count; i++) {
      if (!is_frame_register(unit_operand(unit, statement, i)->text)) continue;
      int64_t offset = statement_is(statement, "add") ? unit_operand(unit, statement, 2)->number : 0;
      lowest = MIN(lowest, offset);
    }
  }
  return lowest;
}

// The register that is stored in a pointer's slot, if just one store touches that and fills it; otherwise 0.
static uint32_t only_register_stored(const struct unit *unit, statement_list stores, int64_t slot) {
  uint32_t found = 0;
  LIST_EACH (store, stores) {
    int64_t start = slot_of(unit, *store);
    int64_t bytes = slice_type_bits((*store)->word) / 8;
    bool overlaps = start < slot + POINTER_BYTES && start > slot - bytes;
    if (!overlaps) continue;
    const struct ptx_operand *value = unit_operand(unit, *store, 1);
    bool fills_slot = start == slot && bytes == POINTER_BYTES;
    if (found || !fills_slot || !value->is_simple || !value->reference_count) return 0;
    found = unit_name_in(unit, value);
  }
  return found;
}

static void find_saved_registers_in(struct analysis *analysis, const struct function *function) {
  const struct unit *unit = analysis->unit;
  statement_list stores = {0};
  STATEMENT_EACH (statement, unit, function)
    if (statement_is(statement, "st") && slot_of(unit, statement) >= 0) *LIST_ADD(stores) = statement;
  if (!stores.count) return;

  int64_t limit = lowest_address_taken(unit, function);
  STATEMENT_EACH (load, unit, function) {
    struct references results = unit_results(unit, load);
    if (results.count != 1 || !analysis->values.definitions[results.items[0]]) continue;
    int64_t slot = slot_of(unit, load);
    bool is_out_of_reach = slot >= 0 && slot <= INT32_MAX && slot + POINTER_BYTES <= limit;
    if (is_out_of_reach && slice_type_bits(load->word) == 8 * POINTER_BYTES)
      analysis->values.saved[results.items[0]] = only_register_stored(unit, stores, slot);
  }
  free(stores.items);
}

void frames_find_saved_registers(struct analysis *analysis) {
  LIST_EACH (function, analysis->unit->functions) find_saved_registers_in(analysis, function);
}
