#include "inject/kernels/ptx/access_checks.h"

#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/shadow/protocol.h"

// #aN is an access's address, #sN that of its shadow, and #vN the shadow, or whether a store is to be made.
void access_checks_declare(struct writer *writer) {
  writer_put(writer, ".reg .b64 #a<%d>, #s<%d>, #x, #y, #z, #use, #table;", MOST_HELD, MOST_HELD);
  writer_put(writer, ".reg .b32 #v<%d>, #i, #j, #k, #low, #high, #pages, #offsets;", MOST_HELD);
  writer_put(writer, ".reg .pred #p, #q, #bad, #neither;");
}

static uint32_t shadow_bytes(const struct access *access) {
  return access->bytes < 4 ? 1 : access->bytes / 4;
}

// The access's usable bits in #vN. Its written bits are four places higher.
static uint32_t usable_bits(const struct access *access) {
  return access->bytes < 4 ? (1u << access->bytes) - 1 : (uint32_t)USABLE_BITS >> (32 - 2 * access->bytes);
}

// The loads are safe whatever the address, so they need no guard.
static void put_shadow_load(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  unsigned n = check->number;
  writer_put(writer, "shr.u64 #y, #x, %d;", PAGE_SHIFT);
  writer_put(writer, "cvt.u32.u64 #i, #y;");
  writer_put(writer, "and.b32 #i, #i, #pages;");
  writer_put(writer, "mad.wide.u32 #y, #i, 8, #table;");
  writer_put(writer, "ld.global%s.v2.u32 {#j, #high}, [#y];", writer_read_only(writer));
  writer_put(writer, "and.b32 #k, #offsets, %d;", -(int)shadow_bytes(access));
  writer_put(writer, "shr.u32 #i, #low, 2;");
  writer_put(writer, "xor.b32 #i, #i, #j;"); // these three put the offset in place of the tag
  writer_put(writer, "and.b32 #i, #i, #k;");
  writer_put(writer, "xor.b32 #j, #j, #i;");
  writer_put(writer, "mov.b64 #s%u, {#j, #high};", n);
  writer_put(writer, "ld.global.u%u #v%u, [#s%u];", 8 * shadow_bytes(access), n, n);
  if (access->bytes >= 4) return;
  writer_put(writer, "and.b32 #i, #low, 3;");
  writer_put(writer, "shr.u32 #v%u, #v%u, #i;", n, n);
}

static void put_shadow_test(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  unsigned n = check->number;
  uint32_t usable = usable_bits(access);
  put_shadow_load(writer, check);
  if (access->statement->guard)
    writer_put(writer, "selp.b32 #v%u, #v%u, -1, %.*s;", n, n, SLICE_FORMAT(access->statement->guard_text));
  if (access->space == SPACE_GENERIC) {
    writer_put(writer, "isspacep.global #q, #x;");
    writer_put(writer, "selp.b32 #v%u, #v%u, -1, #q;", n, n);
    writer_put(writer, "isspacep.shared #q, #x;");
    writer_put(writer, "cvta.to.shared.u64 #y, #x;");
    writer_put(writer, "cvt.u32.u64 #j, #y;");
    writer_put(writer, "and.b32 #j, #j, %d;", SHARED_OFFSET_MASK);
    addresses_put_bounds(writer, access);
    writer_put(writer, "setp.ge.and.u32 #q, #j, #i, #q;");
    writer_put(writer, "or.pred #p, #p, #q;");
  }
  writer_put(writer, "and.b32 #i, #v%u, %u;", n, usable);
  writer_put(writer, "setp.ne.or.u32 #p, #i, %u, #p;", usable);
  if (!(access->how & HOW_USES)) return;
  writer_put(writer, "and.b32 #i, #v%u, %u;", n, usable << 4);
  writer_put(writer, "setp.eq.or.u32 #p, #i, 0, #p;");
}

static uint32_t blamed_root(const struct writer *writer, const struct check *check) {
  return !writer->is_offload && roots_is_sure(&writer->roots, check->access.base) ? check->roots.first : 0;
}

static void put_window_test(struct writer *writer, const struct access *access) {
  writer_put(writer, "setp.lt.or.u64 #p, #x, #start, #p;");
  writer_put(writer, "add.u64 #y, #x, %u;", access->needed_bytes);
  writer_put(writer, "setp.gt.or.u64 #p, #y, #end, #p;");
}

static void put_test(struct writer *writer, const struct check *check, struct span span) {
  const struct access *access = &check->access;
  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  if (blamed_root(writer, check)) put_window_test(writer, access);
  if (access->method == BY_SHADOW)
    put_shadow_test(writer, check);
  else
    addresses_put_bounds_test(writer, access, span.bytes, "p");
  writer_put_guard(writer, access->statement, "p");
  writer_put(writer, "or.pred #bad, #bad, #p;");
  if (access->remedy == REMEDY_DIVERT) writer_put(writer, "mov.b64 #a%u, #x;", check->number);
  if (access->remedy == REMEDY_SKIP) writer_put(writer, "mov.b32 #v%u, 1;", check->number);
}

static void put_tests(struct writer *writer, struct batch batch) {
  uint32_t at_hand = 0;
  writer_put(writer, "ld.const.u64 #table, [%s + %d];", writer->state_name, STATE_TABLE);
  writer_put(writer, "ld.const.u32 #pages, [%s + %d];", writer->state_name, STATE_INDEX_MASK);
  writer_put(writer, "ld.const.u32 #offsets, [%s + %d];", writer->state_name, STATE_OFFSET_MASK);
  writer_put(writer, "mov.pred #bad, 0;");
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++) {
    struct span span = check->access.is_proven ? (struct span){0} : addresses_span(batch, check, false);
    uint32_t root = blamed_root(writer, check);
    if (root && root != at_hand) lookups_put_bounds(writer, at_hand = root);
    if (span.bytes) put_test(writer, check, span);
  }
}

// Sets #k to how many bytes are really accessed.
static void put_bytes(struct writer *writer, const struct access *access) {
  const struct ptx_operand *shortened = access->shortened;
  if (!shortened)
    writer_put(writer, "mov.u32 #k, %u;", access->needed_bytes);
  else if (writer->unit->names.items[unit_name_in(writer->unit, shortened)].bits == 1)
    writer_put(writer, "selp.u32 #k, 0, %u, %.*s;", access->bytes, SLICE_FORMAT(shortened->text));
  else
    writer_put(writer, "min.u32 #k, %.*s, %u;", SLICE_FORMAT(shortened->text), access->bytes);
}

// Sets #y and #z to a helper's last two arguments, and gives `how` for it.
static uint32_t put_arguments(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  uint32_t root = blamed_root(writer, check);
  if (access->method != BY_SHADOW) {
    addresses_put_bounds(writer, access);
    writer_put(writer, "cvt.u64.u32 #z, #i;");
  } else if (root) {
    writer_put(writer, "mov.b64 #y, %.*s;", SLICE_FORMAT(writer->unit->names.items[root].text));
  } else {
    writer_put(writer, "mov.b64 #y, 0;");
  }
  bool is_argument = root && roots_argument(writer->unit, &writer->values, writer->function, root).is_known;
  return access->how | (is_argument ? HOW_FROM_ARGUMENT : 0);
}

static void put_call(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  struct slice guard = access->statement->guard_text;
  struct slice variable = writer->unit->names.items[access->region.variable].text;
  uint32_t site =
      writer_add_site(writer, access->statement,
                      (struct manifest_site){.variable = manifest_add_text(&writer->manifest, variable),
                                             .bytes = access->needed_bytes,
                                             .how = access->how});
  addresses_put(writer, access, access->address->number);
  put_bytes(writer, access);
  uint32_t how = put_arguments(writer, check);
  if (guard.length) writer_put(writer, "mov.b64 #use, #x;");
  writer_put(writer, "%s%.*s call (#use), __gputally_check%s, (%u, %u, #k, #x, #y%s);",
             guard.length ? "@" : "", SLICE_FORMAT(guard), access->method == BY_SHADOW ? "" : "_within", site,
             how, access->method == BY_SHADOW ? "" : ", %gt_z");
  if (access->remedy == REMEDY_DIVERT) writer_put(writer, "mov.b64 #a%u, #use;", check->number);
  if (access->remedy == REMEDY_SKIP) writer_put(writer, "set.eq.u32.u64 #v%u, #use, #x;", check->number);
}

// Neighbouring threads share a shadow byte when they write less than four bytes each, and so need an atomic.
static void put_mark(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  unsigned n = check->number;
  uint32_t written = usable_bits(access) << 4;
  if (access->method != BY_SHADOW || !(access->how & HOW_WRITES) || access->remedy != REMEDY_DIVERT) return;
  writer_put(writer, "and.b32 #i, #v%u, %u;", n, written);
  writer_put(writer, "setp.ne.u32 #p, #i, %u;", written);
  if (access->bytes >= 4) {
    writer_put(writer, "mov.b32 #i, -1;");
    writer_put(writer, "@#p st.global.u%u [#s%u], #i;", 8 * shadow_bytes(access), n);
    return;
  }
  writer_put(writer, "cvt.u32.u64 #low, #a%u;", n);
  writer_put(writer, "and.b32 #i, #low, 12;");
  writer_put(writer, "and.b32 #j, #low, 3;");
  writer_put(writer, "mad.lo.u32 #i, #i, 2, #j;");
  writer_put(writer, "shl.b32 #i, %u, #i;", written);
  writer_put(writer, "and.b64 #y, #s%u, -4;", n);
  writer_put(writer, "@#p red.global.or.b32 [#y], #i;");
}

static void put_calls(struct writer *writer, struct batch batch) {
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++)
    if (!check->access.is_proven) put_call(writer, check);
}

static bool needs_shadow(struct batch batch) {
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++)
    if (check->access.method == BY_SHADOW) return true;
  return false;
}

void access_checks_write(struct writer *writer, struct batch batch, bool has_failed) {
  const struct statement *near = batch.checks->access.statement;
  enum frequency frequency = !has_failed ? USUALLY : needs_shadow(batch) ? ON_A_DETOUR : ON_A_FAULT;
  if (has_failed) writer_put_frequency(writer, near, frequency);
  if (frequency == ON_A_FAULT) {
    put_calls(writer, batch);
    return;
  }
  uint32_t label = writer->labels++;
  put_tests(writer, batch);
  writer_put(writer, "@!#bad bra $gt_right%u;", label);
  writer_put_frequency(writer, near, ON_A_FAULT);
  put_calls(writer, batch);
  writer_put(writer, "bra $gt_checked%u;", label);
  writer_put(writer, "$gt_right%u:", label);
  writer_put_frequency(writer, near, frequency);
  for (size_t i = 0; i < batch.count; i++) put_mark(writer, &batch.checks[i]);
  writer_put(writer, "$gt_checked%u:", label);
  writer_put_frequency(writer, near, frequency);
}

void access_checks_write_instruction(struct writer *writer, struct batch batch) {
  const struct statement *statement = batch.checks->access.statement;
  const struct check *diverted = NULL;
  const char *condition = NULL;
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++) {
    if (check->access.remedy == REMEDY_DIVERT) diverted = check;
    if (check->access.remedy != REMEDY_SKIP) continue;
    writer_put(writer, "setp.ne.u32 #p, #v%u, 0;", check->number);
    condition = "p";
  }
  struct statement rest = condition ? writer_put_condition(writer, statement, condition) : *statement;
  if (!diverted) {
    writer_copy(writer, &rest);
    return;
  }
  char address[32];
  snprintf(address, sizeof address, diverted->access.is_passed ? "%%gt_a%u" : "[%%gt_a%u]", diverted->number);
  writer_copy_with(writer, &rest, diverted->access.address->text, address);
}
