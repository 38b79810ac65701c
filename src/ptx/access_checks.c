#include "ptx/access_checks.h"

#include "ptx/protocol.h"

#include <inttypes.h>

enum { MOST_SPAN_BYTES = 1 << 20 };

// #aN is an access's address, #sN that of its shadow, and #vN the shadow, or whether a store is to be made.
void access_checks_declare(struct writer *writer) {
  writer_put(writer, ".reg .b64 #a<%d>, #s<%d>, #x, #y, #z, #use, #table;", MOST_HELD, MOST_HELD);
  writer_put(writer, ".reg .b32 #v<%d>, #i, #j, #k, #low, #high, #pages, #offsets;", MOST_HELD);
  writer_put(writer, ".reg .pred #p, #q, #bad;");
}

static const struct name *name_of(const struct writer *writer, uint32_t name) {
  return &writer->unit->names.items[name];
}

// Sets a register to the address of a name, as an instruction of this space would need it.
static void put_name(struct writer *writer, const struct name *name, enum space space, const char *target) {
  if (!name->space) {
    writer_put(writer, "mov.u64 #%s, 0;", target);
  } else if (name->space == SPACE_REGISTER && name->bits == 32) {
    writer_put(writer, "cvt.s64.s32 #%s, %.*s;", target, SLICE_FORMAT(name->text));
  } else {
    writer_put(writer, "mov.b64 #%s, %.*s;", target, SLICE_FORMAT(name->text));
    if (space == SPACE_GENERIC && name->space != SPACE_REGISTER)
      writer_put(writer, "cvta.%s.u64 #%s, #%s;", name->space == SPACE_SHARED ? "shared" : "global", target,
                 target);
  }
}

// Sets #x.
static void put_address(struct writer *writer, const struct access *access, int64_t offset) {
  put_name(writer, name_of(writer, access->base), access->space, "x");
  writer_put(writer, "add.s64 #x, #x, %" PRId64 ";", offset);
  if (!access->length) return;
  writer_put(writer, "mov.u32 #i, %.*s;", SLICE_FORMAT(access->length->text));
  writer_put(writer, "max.u32 #i, #i, %u;", access->bytes);
  writer_put(writer, "sub.u32 #i, #i, %u;", access->bytes);
  writer_put(writer, "mad.wide.u32 #x, #i, 1, #x;");
}

// Sets #i to how many bytes the access must stay within.
static void put_extent(struct writer *writer, const struct access *access) {
  const struct name *variable = name_of(writer, access->variable);
  if (!access->variable) {
    writer_put(writer, "mov.u32 #i, %%total_smem_size;");
    writer_put(writer, "add.u32 #i, #i, %d;", SHARED_RESERVED_BYTES);
  } else if (variable->is_dynamic) {
    writer_put(writer, "mov.u32 #i, %%dynamic_smem_size;");
  } else {
    writer_put(writer, "mov.u32 #i, %" PRIu64 ";", variable->bytes);
  }
}

// Adds to #p whether #x plus `span` leaves the variable, or the block's shared memory.
static void put_bounds_test(struct writer *writer, const struct access *access, int64_t span) {
  put_extent(writer, access);
  writer_put(writer, "sub.s32 #i, #i, %" PRId64 ";", span - 1);
  writer_put(writer, "max.s32 #i, #i, 0;");
  if (access->variable) put_name(writer, name_of(writer, access->variable), access->space, "y");
  if (access->space != SPACE_SHARED) {
    writer_put(writer, "sub.s64 #y, #x, #y;");
    writer_put(writer, "cvt.u64.u32 #z, #i;");
    writer_put(writer, "setp.ge.or.u64 #p, #y, #z, #p;");
    return;
  }
  if (access->variable) {
    writer_put(writer, "cvt.u32.u64 #j, #y;");
    writer_put(writer, "sub.u32 #j, #low, #j;");
  } else {
    writer_put(writer, "and.b32 #j, #low, %d;", SHARED_OFFSET_MASK);
  }
  writer_put(writer, "setp.ge.or.u32 #p, #j, #i, #p;");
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
  writer_put(writer, "ld.global%s.v2.u32 {#j, #high}, [#y];", writer->unit->architecture >= 35 ? ".nc" : "");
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
    put_extent(writer, access);
    writer_put(writer, "setp.ge.and.u32 #q, #j, #i, #q;");
    writer_put(writer, "or.pred #p, #p, #q;");
  }
  writer_put(writer, "and.b32 #i, #v%u, %u;", n, usable);
  writer_put(writer, "setp.ne.or.u32 #p, #i, %u, #p;", usable);
  if (!(access->how & HOW_USES)) return;
  writer_put(writer, "and.b32 #i, #v%u, %u;", n, usable << 4);
  writer_put(writer, "setp.eq.or.u32 #p, #i, 0, #p;");
}

// Loads from shared memory at fixed distances from one address, as an unrolled loop makes, are tested as one.
static bool are_tested_together(const struct access *a, const struct access *b) {
  bool near = a->address->number > -MOST_SPAN_BYTES && a->address->number < MOST_SPAN_BYTES &&
              b->address->number > -MOST_SPAN_BYTES && b->address->number < MOST_SPAN_BYTES;
  return near && !access_holds_registers(a) && !access_holds_registers(b) && a->base == b->base &&
         a->bytes == b->bytes && !a->statement->guard && !b->statement->guard &&
         (a->address->number - b->address->number) % a->bytes == 0;
}

static void put_quick_test(struct writer *writer, const struct check *checks, size_t count, size_t index) {
  const struct check *check = &checks[index];
  const struct access *access = &check->access;
  int64_t first = access->address->number, last = first;
  for (size_t i = 0; i < count; i++) {
    if (!are_tested_together(access, &checks[i].access)) continue;
    if (i < index) return;
    int64_t offset = checks[i].access.address->number;
    first = offset < first ? offset : first;
    last = offset > last ? offset : last;
  }
  struct slice guard = access->statement->guard_text;
  put_address(writer, access, first);
  writer_put(writer, "cvt.u32.u64 #low, #x;");
  writer_put(writer, "and.b32 #i, #low, %u;", access->bytes - 1);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  if (access->method == BY_SHADOW)
    put_shadow_test(writer, check);
  else
    put_bounds_test(writer, access, last - first + access->bytes);
  if (guard.length) writer_put(writer, "and.pred #p, #p, %.*s;", SLICE_FORMAT(guard));
  writer_put(writer, "or.pred #bad, #bad, #p;");
  if (access->remedy == REMEDY_DIVERT) writer_put(writer, "mov.b64 #a%u, #x;", check->number);
  if (access->remedy == REMEDY_SKIP) writer_put(writer, "mov.b32 #v%u, 1;", check->number);
}

// Sets #k to how many bytes are really accessed.
static void put_bytes(struct writer *writer, const struct access *access) {
  const struct ptx_operand *shortened = access->shortened;
  if (!shortened)
    writer_put(writer, "mov.u32 #k, %u;", access->needed_bytes);
  else if (name_of(writer, unit_name_in(writer->unit, shortened))->bits == 1)
    writer_put(writer, "selp.u32 #k, 0, %u, %.*s;", access->bytes, SLICE_FORMAT(shortened->text));
  else
    writer_put(writer, "min.u32 #k, %.*s, %u;", SLICE_FORMAT(shortened->text), access->bytes);
}

static void put_full_test(struct writer *writer, const struct check *check) {
  const struct access *access = &check->access;
  const struct name *variable = name_of(writer, access->variable);
  struct slice guard = access->statement->guard_text;
  uint32_t site =
      writer_add_site(writer, access->statement,
                      (struct manifest_site){.variable = manifest_add_text(&writer->manifest, variable->text),
                                             .bytes = access->needed_bytes,
                                             .how = access->how});
  put_address(writer, access, access->address->number);
  put_bytes(writer, access);
  if (access->method != BY_SHADOW) {
    if (access->variable)
      put_name(writer, variable, access->space, "y");
    else
      writer_put(writer, "mov.b64 #y, -1;");
    put_extent(writer, access);
    writer_put(writer, "cvt.u64.u32 #z, #i;");
  }
  if (guard.length) writer_put(writer, "mov.b64 #use, #x;");
  writer_put(writer, "%s%.*s call (#use), __gputally_check%s, (%u, %u, #k, #x%s);", guard.length ? "@" : "",
             SLICE_FORMAT(guard), access->method == BY_SHADOW ? "" : "_within", site, access->how,
             access->method == BY_SHADOW ? "" : ", %gt_y, %gt_z");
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

void access_checks_write(struct writer *writer, const struct check *checks, size_t count) {
  uint32_t label = writer->labels++;
  writer_put(writer, "ld.const.u64 #table, [%s + %d];", writer->state_name, STATE_TABLE);
  writer_put(writer, "ld.const.u32 #pages, [%s + %d];", writer->state_name, STATE_INDEX_MASK);
  writer_put(writer, "ld.const.u32 #offsets, [%s + %d];", writer->state_name, STATE_OFFSET_MASK);
  writer_put(writer, "mov.pred #bad, 0;");
  for (size_t i = 0; i < count; i++) put_quick_test(writer, checks, count, i);
  writer_put(writer, "@!#bad bra $gt_right%u;", label);
  for (size_t i = 0; i < count; i++) put_full_test(writer, &checks[i]);
  writer_put(writer, "bra $gt_checked%u;", label);
  writer_put(writer, "$gt_right%u:", label);
  for (size_t i = 0; i < count; i++) put_mark(writer, &checks[i]);
  writer_put(writer, "$gt_checked%u:", label);
}

void access_checks_write_instruction(struct writer *writer, const struct check *checks, size_t count) {
  struct statement statement = *checks->access.statement;
  const struct check *diverted = NULL;
  for (const struct check *check = checks; check < checks + count; check++) {
    if (check->access.remedy == REMEDY_DIVERT) diverted = check;
    if (check->access.remedy != REMEDY_SKIP) continue;
    writer_put(writer, "setp.ne.u32 #p, #v%u, 0;", check->number);
    if (statement.guard) writer_put(writer, "and.pred #p, #p, %.*s;", SLICE_FORMAT(statement.guard_text));
    writer_put(writer, "@#p ");
    statement.text.length -= (size_t)(statement.word.text - statement.text.text);
    statement.text.text = statement.word.text;
  }
  if (!diverted) {
    writer_copy(writer, &statement);
    return;
  }
  char address[32];
  snprintf(address, sizeof address, "[%%gt_a%u]", diverted->number);
  writer_copy_with(writer, &statement, diverted->access.address->text, address);
}
