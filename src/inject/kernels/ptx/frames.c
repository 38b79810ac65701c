#include "inject/kernels/ptx/frames.h"

#include <stdlib.h>

struct array {
  struct fixed_address address;
  uint32_t name;
};

static int by_address(const void *left, const void *right) {
  const struct array *a = left, *b = right;
  if (a->address.variable != b->address.variable) return a->address.variable < b->address.variable ? -1 : 1;
  if (a->address.offset != b->address.offset) return a->address.offset < b->address.offset ? -1 : 1;
  return (a->name > b->name) - (a->name < b->name);
}

static bool takes_array(const struct values *values, const struct unit *unit, uint32_t name) {
  const struct statement *statement = values->definitions[name];
  struct fixed_address address = values->fixed[name];
  const struct name *frame = &unit->names.items[address.variable];
  return statement && statement_is(statement, "add") && frame->space == SPACE_LOCAL &&
         slice_is_among(unit_operand(unit, statement, 1)->text, "%SP %SPL") && frame->bytes <= INT32_MAX &&
         (uint64_t)address.offset < frame->bytes;
}

void frames_find_arrays(struct values *values, const struct unit *unit) {
  LIST(struct array) arrays = {0};
  for (uint32_t name = 1; name < unit->names.count; name++)
    if (takes_array(values, unit, name)) *LIST_ADD(arrays) = (struct array){values->fixed[name], name};
  LIST_SORT(arrays, by_address);
  for (size_t first = 0, next; first < arrays.count; first = next) {
    struct fixed_address start = arrays.items[first].address;
    int64_t end = (int64_t)unit->names.items[start.variable].bytes;
    for (next = first; next < arrays.count && arrays.items[next].address.variable == start.variable; next++) {
      if (arrays.items[next].address.offset == start.offset) continue;
      end = arrays.items[next].address.offset;
      break;
    }
    for (size_t same = first; same < next; same++) {
      values->origins[arrays.items[same].name] = arrays.items[first].name;
      values->array_bytes[arrays.items[same].name] = (uint32_t)(end - start.offset);
    }
  }
  free(arrays.items);
}

// The offset at which a load or store uses the frame directly, or -1.
static int64_t slot_of(const struct unit *unit, const struct statement *statement) {
  if (!statement_is(statement, "ld st")) return -1;
  const struct ptx_operand *address = unit_operand(unit, statement, statement_is(statement, "ld"));
  return address->is_simple && slice_is_among(unit->names.items[unit_name_in(unit, address)].text, "%SP %SPL")
             ? address->number
             : -1;
}

// Any other use of the frame's registers gives an address, through which all from there on may be stored to.
static int64_t least_taken(const struct unit *unit, const struct function *function) {
  int64_t least = INT64_MAX;
  for (size_t at = function->header; at < function->end; at++) {
    const struct statement *statement = &unit->statements.items[at];
    if (slice_is(unit_operand(unit, statement, 0)->text, "%SP")) continue;
    for (size_t i = 1; i < statement->operand_count; i++) {
      if (!slice_is_among(unit_operand(unit, statement, i)->text, "%SP %SPL")) continue;
      int64_t offset = statement_is(statement, "add") ? unit_operand(unit, statement, 2)->number : 0;
      if (offset < least) least = offset;
    }
  }
  return least;
}

typedef LIST(const struct statement *) statement_list;

static uint32_t only_register_stored(const struct unit *unit, statement_list stores, int64_t slot) {
  uint32_t found = 0;
  LIST_EACH (store, stores) {
    int64_t start = slot_of(unit, *store), bytes = slice_type_bits((*store)->word) / 8;
    if (start >= slot + 8 || start <= slot - bytes) continue;
    const struct ptx_operand *value = unit_operand(unit, *store, 1);
    if (found || start != slot || bytes != 8 || !value->is_simple || !value->reference_count) return 0;
    found = unit_name_in(unit, value);
  }
  return found;
}

static void find_saved_in(struct values *values, const struct unit *unit, const struct function *function) {
  const struct statement *first = &unit->statements.items[function->header],
                         *end = &unit->statements.items[function->end];
  statement_list stores = {0};
  for (const struct statement *at = first; at < end; at++)
    if (statement_is(at, "st") && slot_of(unit, at) >= 0) *LIST_ADD(stores) = at;
  int64_t limit = stores.count ? least_taken(unit, function) : 0;
  for (const struct statement *at = first; at < end; at++) {
    struct references results = unit_results(unit, at);
    int64_t slot = results.count == 1 && values->definitions[results.items[0]] ? slot_of(unit, at) : -1;
    if (slot >= 0 && slot <= INT32_MAX && slot + 8 <= limit && slice_type_bits(at->word) == 64)
      values->saved[results.items[0]] = only_register_stored(unit, stores, slot);
  }
  free(stores.items);
}

void frames_find_saved(struct values *values, const struct unit *unit) {
  LIST_EACH (function, unit->functions) find_saved_in(values, unit, function);
}
