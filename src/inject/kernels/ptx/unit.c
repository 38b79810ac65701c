#include "inject/kernels/ptx/unit.h"

#include <stdlib.h>

enum { NOT_A_BYTE_MASK = -1 };

void unit_free(struct unit *unit) {
  free(unit->statements.items);
  free(unit->operands.items);
  free(unit->references.items);
  free(unit->names.items);
  free(unit->functions.items);
  lines_free(&unit->lines);
}

const struct ptx_operand *unit_operand(const struct unit *unit, const struct statement *statement,
                                       size_t index) {
  static const struct ptx_operand none = {.text = {"", 0}};
  if (index >= statement->operand_count) return &none;
  return &unit->operands.items[statement->first_operand + index];
}

struct references unit_names_in(const struct unit *unit, const struct ptx_operand *operand) {
  if (!operand->reference_count) return (struct references){0};
  return (struct references){unit->references.items + operand->first_reference, operand->reference_count};
}

// An instruction's first operand is its result, unless that is an address or a target. A call has its
// results in brackets.
static bool has_result(const struct unit *unit, const struct statement *statement) {
  const struct ptx_operand *first = unit_operand(unit, statement, 0);
  if (statement_is(statement, "call")) return first->text.length && first->text.text[0] == '(';
  if (statement_is(statement, "bar barrier")) return slice_has(statement->word, "red");
  return first->text.length && !first->is_address &&
         !statement_is(statement, "bra brx nanosleep stackrestore");
}

size_t unit_first_source(const struct unit *unit, const struct statement *statement) {
  return has_result(unit, statement) ? 1 : 0;
}

struct references unit_results(const struct unit *unit, const struct statement *statement) {
  if (!has_result(unit, statement)) return (struct references){0};
  return unit_names_in(unit, unit_operand(unit, statement, 0));
}

// The names of an instruction's operands follow each other in the unit's list.
struct references unit_sources(const struct unit *unit, const struct statement *statement) {
  size_t first_source = unit_first_source(unit, statement);
  if (first_source >= statement->operand_count || !unit->references.count) return (struct references){0};
  const struct ptx_operand *first = unit_operand(unit, statement, first_source);
  const struct ptx_operand *last = unit_operand(unit, statement, statement->operand_count - 1);
  size_t count = last->first_reference + last->reference_count - first->first_reference;
  return (struct references){unit->references.items + first->first_reference, count};
}

// Reads up to the next comma or closing brace. `names` are those of the operand that have not been met yet.
static struct element read_element(const struct unit *unit, struct tokens *tokens, struct references *names) {
  struct element element = {.text = {tokens->current.text, 0}};
  while (!tokens_ended(tokens) && !tokens_at(tokens, ',') && !tokens_at(tokens, '}')) {
    struct slice word = slice_stem(tokens_next(tokens));
    element.text.length = (size_t)(tokens->consumed - element.text.text);
    if (!names->count || !slice_equals(word, unit_name(unit, names->items[0])->text)) continue;
    element.name = names->items[0];
    names->items++;
    names->count--;
  }
  return element;
}

struct element unit_element(const struct unit *unit, const struct ptx_operand *operand, size_t index) {
  struct references names = unit_names_in(unit, operand);
  struct tokens tokens = tokens_begin(operand->text);
  tokens_take(&tokens, '{');
  for (size_t i = 0; i < index; i++) {
    read_element(unit, &tokens, &names);
    if (!tokens_take(&tokens, ',')) return (struct element){.text = {"", 0}};
  }
  return read_element(unit, &tokens, &names);
}

// The mask has a bit for each byte that is used. That of a load of padding is 0.
static int64_t byte_mask_of(const struct statement *statement) {
  if (statement->kind != STATEMENT_DIRECTIVE || !slice_is(statement->word, ".pragma")) return NOT_A_BYTE_MASK;
  struct tokens directive = tokens_begin(statement->text);
  tokens_next(&directive);
  if (directive.kind != TOKEN_STRING) return NOT_A_BYTE_MASK;

  struct tokens pragma = tokens_begin(slice_inside(directive.current));
  if (!slice_is(tokens_next(&pragma), "used_bytes_mask")) return NOT_A_BYTE_MASK;
  int64_t mask;
  if (!tokens_take_number(&pragma, &mask)) return NOT_A_BYTE_MASK;
  return mask;
}

bool statement_is_byte_mask(const struct statement *statement) { return byte_mask_of(statement) >= 0; }

uint32_t statement_bytes_before_widening(const struct statement *load) {
  uint32_t bytes = 0;
  for (int64_t mask = byte_mask_of(load - 1); mask > 0; mask >>= 1) bytes++;
  return bytes;
}
