#include "ptx/accesses.h"

#include "ptx/protocol.h"

enum { MOST_BYTES = 16 };

struct finder {
  const struct unit *unit;
  const struct values *values;
  const struct statement *statement;
  struct accesses found;
};

static enum space space_of(struct slice opcode) {
  return slice_has(opcode, "global")                                       ? SPACE_GLOBAL
         : slice_has(opcode, "shared shared::cta shared::cluster")         ? SPACE_SHARED
         : slice_has(opcode, "local const param param::entry param::func") ? SPACE_PRIVATE
                                                                           : SPACE_GENERIC;
}

static void give_up(struct finder *finder, enum space space, uint32_t how) {
  finder->found.incomplete = true;
  finder->found.writes_unseen |= (how & HOW_WRITES) && space != SPACE_SHARED;
}

static void choose_method(const struct finder *finder, struct access *access) {
  uint32_t origin = values_variable(finder->values, access->base);
  const struct name *variable = &finder->unit->names.items[origin];
  bool fits = access->space == variable->space || access->space == SPACE_GENERIC;
  bool is_bounded = variable->is_dynamic || (variable->bytes && variable->bytes <= INT32_MAX);
  if (origin && fits && is_bounded && !access->shortened && !access->length) access->variable = origin;
  access->method = access->variable ? BY_VARIABLE : access->space == SPACE_SHARED ? BY_WINDOW : BY_SHADOW;
  if (access->space == SPACE_SHARED || (access->variable && variable->space == SPACE_SHARED))
    access->how |= HOW_SHARED;
}

static void add(struct finder *finder, size_t operand, struct access access) {
  const struct name *names = finder->unit->names.items;
  access.statement = finder->statement;
  access.address = unit_operand(finder->unit, finder->statement, operand);
  access.base = unit_name_in(finder->unit, access.address);
  if (access.space == SPACE_PRIVATE ||
      (access.space == SPACE_GENERIC &&
       names[values_variable(finder->values, access.base)].space == SPACE_PRIVATE))
    return;
  const struct name *base = &names[access.base];
  bool base_fits =
      base->space != SPACE_REGISTER || base->bits == 64 || (base->bits == 32 && access.space == SPACE_SHARED);
  if (!access.address->is_address || !access.address->is_simple || !base_fits || !access.bytes ||
      access.bytes > MOST_BYTES || (access.bytes & (access.bytes - 1))) {
    give_up(finder, access.space, access.how);
    return;
  }
  access.how |= (access.bytes - 1) | (access.space == SPACE_GENERIC ? HOW_GENERIC : 0);
  uint32_t asked =
      statement_is(finder->statement, "ld ldu") ? unit_bytes_before_widening(finder->statement) : 0;
  access.needed_bytes = asked && asked < access.bytes ? asked : access.bytes;
  if (access.bytes == 4 && !access.address->number && values_is_rounded_down(finder->values, access.base))
    access.how = (access.how & ~HOW_USES) | HOW_PARTLY;
  choose_method(finder, &access);
  if (!slice_has(finder->statement->word, "bulk"))
    access.remedy = access.space != SPACE_SHARED ? REMEDY_DIVERT
                    : access.how & HOW_WRITES    ? REMEDY_SKIP
                                                 : REMEDY_NONE;
  finder->found.items[finder->found.count++] = access;
}

static void add_plain(struct finder *finder, size_t operand, uint32_t how) {
  struct slice opcode = finder->statement->word;
  if (slice_has(opcode, "shared::cluster async bulk mmio"))
    give_up(finder, space_of(opcode), how);
  else
    add(finder, operand,
        (struct access){.space = space_of(opcode), .bytes = slice_type_bits(opcode) / 8, .how = how});
}

// cp.async to, from, bytes[, how much to read][, cache policy]
static void add_small_copy(struct finder *finder) {
  const struct statement *statement = finder->statement;
  uint32_t bytes = (uint32_t)unit_operand(finder->unit, statement, 2)->number;
  bool is_shortened = statement->operand_count > 3u + slice_has(statement->word, "L2::cache_hint");
  add(finder, 1,
      (struct access){.space = SPACE_GLOBAL,
                      .bytes = bytes,
                      .shortened = is_shortened ? unit_operand(finder->unit, statement, 3) : NULL});
  add(finder, 0, (struct access){.space = SPACE_SHARED, .bytes = bytes, .how = HOW_WRITES});
}

// cp.async.bulk.TO.FROM to, from, bytes
static void add_bulk_copy(struct finder *finder) {
  struct slice opcode = finder->statement->word;
  bool writes = slice_is(slice_qualifier(opcode, "global shared::cta shared::cluster"), "global");
  struct access end = {.space = SPACE_GLOBAL, .bytes = MOST_BYTES, .how = writes ? HOW_WRITES : 0};
  if (writes || slice_has(opcode, "tensor") || !slice_has(opcode, "global"))
    give_up(finder, SPACE_GLOBAL, end.how);
  if (slice_has(opcode, "tensor") || !slice_has(opcode, "global")) return;
  add(finder, !writes, end);
  end.length = unit_operand(finder->unit, finder->statement, 2);
  add(finder, !writes, end);
}

static bool has_address(const struct finder *finder) {
  for (size_t i = 0; i < finder->statement->operand_count; i++)
    if (unit_operand(finder->unit, finder->statement, i)->is_address) return true;
  return false;
}

struct accesses accesses_of(const struct unit *unit, const struct values *values,
                            const struct statement *statement) {
  struct finder finder = {.unit = unit, .values = values, .statement = statement};
  struct slice opcode = statement->word;
  if (!has_address(&finder) || slice_has(opcode, "prefetch mbarrier")) return finder.found;
  uint32_t uses = values_result_is_used(values, unit, statement) ? HOW_USES : 0;
  if (statement_is(statement, "ld ldu"))
    add_plain(&finder, 1, uses);
  else if (statement_is(statement, "st"))
    add_plain(&finder, 0, HOW_WRITES);
  else if (statement_is(statement, "atom"))
    add_plain(&finder, 1, HOW_WRITES | (slice_has(opcode, "exch") ? uses : HOW_USES));
  else if (statement_is(statement, "red"))
    add_plain(&finder, 0, HOW_WRITES | HOW_USES);
  else if (statement_is(statement, "cp"))
    slice_has(opcode, "bulk") ? add_bulk_copy(&finder) : add_small_copy(&finder);
  else if (statement_is(statement, "wmma"))
    give_up(&finder, space_of(opcode), slice_has(opcode, "store") ? HOW_WRITES : 0);
  else if (statement_is(statement, "ldmatrix stmatrix"))
    give_up(&finder, SPACE_SHARED, 0);
  else if (!statement_is(statement, "mbarrier prefetch prefetchu applypriority discard createpolicy fence "
                                    "tex tld4 txq suld sust sured suq")) // the hardware bounds the last
    give_up(&finder, space_of(opcode), HOW_WRITES);
  return finder.found;
}
