#include "inject/kernels/ptx/accesses.h"

#include "inject/kernels/shadow/protocol.h"

#include <string.h>

enum { MOST_BYTES = 16 };

struct finder {
  const struct unit *unit;
  const struct values *values;
  const struct statement *statement;
  struct accesses found;
};

static enum space space_of(struct slice opcode) {
  return slice_has(opcode, "global")                                 ? SPACE_GLOBAL
         : slice_has(opcode, "shared shared::cta shared::cluster")   ? SPACE_SHARED
         : slice_has(opcode, "local")                                ? SPACE_LOCAL
         : slice_has(opcode, "const param param::entry param::func") ? SPACE_PRIVATE
                                                                     : SPACE_GENERIC;
}

static void give_up(struct finder *finder, enum space space, uint32_t how) {
  finder->found.incomplete = true;
  finder->found.writes_unseen |= (how & HOW_WRITES) && space != SPACE_SHARED;
}

static bool is_proven(const struct finder *finder, const struct access *access) {
  struct fixed_address fixed = finder->values->fixed[access->base];
  uint64_t offset = (uint64_t)fixed.offset + (uint64_t)access->address->number;
  uint64_t within = offset - (uint64_t)access->region.offset;
  return fixed.variable == access->region.variable && offset % access->bytes == 0 &&
         within < access->region.bytes && within + access->needed_bytes <= access->region.bytes;
}

static void choose_method(const struct finder *finder, struct access *access, struct region region) {
  const struct name *variable = &finder->unit->names.items[region.variable];
  bool fits = access->space == variable->space || access->space == SPACE_GENERIC;
  bool is_bounded = variable->is_dynamic || (region.bytes && region.bytes <= INT32_MAX);
  bool has_region = region.variable && fits && is_bounded && !access->shortened && !access->length;
  if (has_region) access->region = region;
  access->is_proven = has_region && is_proven(finder, access);
  access->method = has_region ? BY_VARIABLE : access->space == SPACE_SHARED ? BY_SIZE : BY_SHADOW;
  enum space space = has_region ? variable->space : access->space;
  access->how |= space == SPACE_SHARED ? HOW_SHARED : space == SPACE_LOCAL ? HOW_LOCAL : 0;
}

static enum remedy remedy_for(const struct access *access) {
  if (access->is_proven || slice_has(access->statement->word, "bulk")) return REMEDY_NONE;
  if (access->space != SPACE_SHARED && access->space != SPACE_LOCAL) return REMEDY_DIVERT;
  return access->how & HOW_WRITES ? REMEDY_SKIP : access->space == SPACE_LOCAL ? REMEDY_DIVERT : REMEDY_NONE;
}

static bool is_understood(const struct unit *unit, const struct access *access) {
  const struct name *base = &unit->names.items[access->base];
  bool base_fits = base->space != SPACE_REGISTER || base->bits == 64 ||
                   (base->bits == 32 && access->space == SPACE_SHARED);
  return access->address->is_address != access->is_passed && access->address->is_simple && base_fits &&
         access->bytes && access->bytes <= MOST_BYTES && !(access->bytes & (access->bytes - 1));
}

static void add(struct finder *finder, size_t operand, struct access access) {
  access.statement = finder->statement;
  access.address = unit_operand(finder->unit, finder->statement, operand);
  access.base = unit_name_in(finder->unit, access.address);
  struct region region = values_region(finder->values, finder->unit, access.base);
  enum space space = access.space ? access.space : finder->unit->names.items[region.variable].space;
  if (space == SPACE_PRIVATE) return;
  if (!is_understood(finder->unit, &access)) {
    if (space != SPACE_LOCAL) give_up(finder, access.space, access.how);
    return;
  }
  access.how |= (access.bytes - 1) | (access.space == SPACE_GENERIC ? HOW_GENERIC : 0);
  uint32_t asked =
      statement_is(finder->statement, "ld ldu") ? unit_bytes_before_widening(finder->statement) : 0;
  access.needed_bytes = asked && asked < access.bytes ? asked : access.bytes;
  if (access.bytes == 4 && !access.address->number && values_is_rounded_down(finder->values, access.base))
    access.how = (access.how & ~HOW_USES) | HOW_PARTLY;
  choose_method(finder, &access, region);
  if (space == SPACE_LOCAL && (access.method != BY_VARIABLE || access.is_proven)) return;
  access.remedy = remedy_for(&access);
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

// -G makes even atomicAdd(T *, T) a call, and its line a header's. This gives the size of T, or 0.
static uint32_t bytes_of_atomic(const struct name *callee) {
  const char *end = callee ? callee->text.text + callee->text.length : NULL;
  if (!callee || !slice_contains(callee->text, "_INTERNAL_")) return 0;
  static const char *const names[] = {"9atomicAdd", "9atomicSub", "9atomicMin",  "9atomicMax",
                                      "9atomicAnd", "8atomicOr",  "9atomicXor",  "9atomicInc",
                                      "9atomicDec", "9atomicCAS", "10atomicExch"};
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    const char *found = memmem(callee->text.text, callee->text.length, names[i], strlen(names[i]));
    const char *type = found ? found + strlen(names[i]) : end;
    if (end - type > 3 && !memcmp(type, "EP", 2) && type[2] == type[3])
      return strchr("ijf", type[2]) ? 4 : strchr("xyd", type[2]) ? 8 : 0;
  }
  return 0;
}

// So it is checked where its address is passed.
static void add_passed_to_atomic(struct finder *finder) {
  const struct statement *call = finder->statement;
  if (!slice_is(unit_operand(finder->unit, call, 0)->text, "[param0+0]")) return;
  while (call->kind != STATEMENT_BRACE && !statement_is(call, "call")) call++;
  const struct name *callee = call->kind == STATEMENT_BRACE ? NULL : unit_callee(finder->unit, call);
  uint32_t bytes = bytes_of_atomic(callee);
  if (!bytes) return;
  bool only_swaps = slice_contains(callee->text, "atomicExch") || slice_contains(callee->text, "atomicCAS");
  add(finder, 1,
      (struct access){.bytes = bytes, .how = HOW_WRITES | (only_swaps ? 0 : HOW_USES), .is_passed = true});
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
  else if (statement_is(statement, "st") && slice_has(opcode, "param"))
    add_passed_to_atomic(&finder);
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
