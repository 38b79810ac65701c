#include "inject/kernels/ptx/unit.h"

#include <stdlib.h>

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
  return index < statement->operand_count ? &unit->operands.items[statement->first_operand + index] : &none;
}

bool unit_has_result(const struct unit *unit, const struct statement *statement) {
  const struct ptx_operand *first = unit_operand(unit, statement, 0);
  if (statement_is(statement, "call")) return first->text.length && first->text.text[0] == '(';
  if (statement_is(statement, "bar barrier")) return slice_has(statement->word, "red");
  return first->text.length && !first->is_address &&
         !statement_is(statement, "bra brx nanosleep stackrestore");
}

static struct references references_of(const struct unit *unit, const struct statement *statement,
                                       size_t first, size_t end) {
  if (first >= end || !unit->references.count) return (struct references){0};
  const struct ptx_operand *from = unit_operand(unit, statement, first);
  const struct ptx_operand *last = unit_operand(unit, statement, end - 1);
  return (struct references){unit->references.items + from->first_reference,
                             last->first_reference + last->reference_count - from->first_reference};
}

struct references unit_results(const struct unit *unit, const struct statement *statement) {
  return references_of(unit, statement, 0, unit_has_result(unit, statement));
}

struct references unit_sources(const struct unit *unit, const struct statement *statement) {
  return references_of(unit, statement, unit_has_result(unit, statement), statement->operand_count);
}

struct element unit_element(const struct unit *unit, const struct ptx_operand *operand, size_t index) {
  struct tokens tokens = tokens_begin(operand->text);
  tokens_take(&tokens, '{');
  uint32_t next_reference = 0;
  for (size_t at = 0;; at++) {
    struct element element = {{tokens.current.text, 0}, 0};
    while (!tokens_ended(&tokens) && !tokens_at(&tokens, ',') && !tokens_at(&tokens, '}')) {
      struct slice word = slice_stem(tokens_next(&tokens));
      element.text.length = (size_t)(tokens.consumed - element.text.text);
      if (next_reference == operand->reference_count) continue;
      uint32_t name = unit->references.items[operand->first_reference + next_reference];
      if (!slice_equals(word, unit->names.items[name].text)) continue;
      element.name = name;
      next_reference++;
    }
    if (at == index) return element;
    if (!tokens_take(&tokens, ',')) return (struct element){{"", 0}, 0};
  }
}

const struct name *unit_callee(const struct unit *unit, const struct statement *call) {
  uint32_t name = unit_name_in(unit, unit_operand(unit, call, unit_has_result(unit, call)));
  return unit->names.items[name].space == SPACE_CODE ? &unit->names.items[name] : NULL;
}

// -1 if it is no such pragma. The mask of a load of padding is 0.
static int64_t byte_mask_of(const struct statement *statement) {
  if (statement->kind != STATEMENT_DIRECTIVE || !slice_is(statement->word, ".pragma")) return -1;
  struct tokens tokens = tokens_begin(statement->text);
  tokens_next(&tokens);
  if (tokens.kind != TOKEN_STRING) return -1;
  tokens = tokens_begin((struct slice){tokens.current.text + 1, tokens.current.length - 2});
  int64_t mask;
  return slice_is(tokens_next(&tokens), "used_bytes_mask") && tokens_take_number(&tokens, &mask) ? mask : -1;
}

bool unit_is_byte_mask(const struct statement *statement) { return byte_mask_of(statement) >= 0; }

uint32_t unit_bytes_before_widening(const struct statement *load) {
  uint32_t bytes = 0;
  for (int64_t mask = byte_mask_of(load - 1); mask > 0; mask >>= 1) bytes++;
  return bytes;
}
