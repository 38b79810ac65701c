#include "inject/kernels/ptx/bulk_copies.h"

#include "inject/kernels/ptx/opcodes.h"

static const char SPACES[] = "global shared::cta shared::cluster";
static const char QUALIFIERS[] =
    "async bulk reduce global shared::cta shared::cluster mbarrier::complete_tx::bytes bulk_group "
    "multicast::cluster ignore_oob cp_mask weak relaxed cta cluster gpu sys "
    "add and or xor inc dec min max noftz tensor 1d 2d 3d 4d 5d tile cta_group::1";

// The opcode names the target's space, and then the source's.
static void decode_spaces(struct slice opcode, struct bulk_copy *copy) {
  struct slice to = slice_qualifier(opcode, SPACES);
  if (!to.length) return;
  struct slice from = slice_qualifier(slice_between(slice_end(to), slice_end(opcode)), SPACES);
  copy->to = slice_is(to, "global") ? SPACE_GLOBAL : SPACE_SHARED;
  if (from.length) copy->from = slice_is(from, "global") ? SPACE_GLOBAL : SPACE_SHARED;
}

// The form is: [map, {coordinate, ...}]
static bool decode_tensor(const struct unit *unit, const struct ptx_operand *operand,
                          struct bulk_copy *copy) {
  copy->map = unit_name_in(unit, operand);
  const struct name *map = unit_name(unit, copy->map);
  struct tokens tokens = tokens_begin(operand->text);
  if (!tokens_take(&tokens, '[') || map->space != SPACE_REGISTER || map->bits != 64) return false;
  if (!slice_equals(tokens_next(&tokens), map->text)) return false;
  if (!tokens_take(&tokens, ',') || !tokens_take(&tokens, '{')) return false;
  do {
    const char *start = tokens.current.text;
    tokens_take(&tokens, '-');
    if (tokens.kind != TOKEN_WORD || copy->dimensions == MOST_TENSOR_DIMENSIONS) return false;
    copy->coordinates[copy->dimensions++] = slice_between(start, slice_end(tokens_next(&tokens)));
  } while (tokens_take(&tokens, ','));
  return tokens_at(&tokens, '}');
}

// After the target and the source come: bytes, two counts of ignored bytes, barrier, receivers, cache policy
// and byte mask. The qualifiers say which of these there are.
static bool decode_operands(const struct unit *unit, const struct statement *statement,
                            struct bulk_copy *copy) {
  struct slice opcode = statement->word;
  const struct ptx_operand *policy = NULL;
  const struct {
    bool is_present;
    const struct ptx_operand **operand;
  } optional[] = {
      {!slice_has(opcode, "tensor"), &copy->bytes},
      {slice_has(opcode, "ignore_oob"), &copy->ignored_before},
      {slice_has(opcode, "ignore_oob"), &copy->ignored_after},
      {copy->to == SPACE_SHARED, &copy->barrier},
      {slice_has(opcode, "multicast::cluster"), &copy->receivers},
      {slice_has(opcode, "L2::cache_hint"), &policy},
      {slice_has(opcode, "cp_mask"), &copy->byte_mask},
  };
  size_t index = 2;
  for (size_t i = 0; i < COUNT_OF(optional); i++) {
    if (!optional[i].is_present) continue;
    const struct ptx_operand *operand = unit_operand(unit, statement, index++);
    if (!operand->is_simple) return false;
    *optional[i].operand = operand;
  }
  return index == statement->operand_count;
}

bool bulk_copies_decode(const struct unit *unit, const struct statement *statement, struct bulk_copy *copy) {
  *copy = (struct bulk_copy){.reduces = slice_has(statement->word, "reduce")};
  decode_spaces(statement->word, copy);
  if (copy->from == SPACE_GENERIC || !opcodes_has_only(statement, QUALIFIERS)) return false;
  if (!decode_operands(unit, statement, copy)) return false;
  if (copy->bytes) return true;
  return decode_tensor(unit, unit_operand(unit, statement, copy->to == SPACE_GLOBAL ? 0 : 1), copy);
}
