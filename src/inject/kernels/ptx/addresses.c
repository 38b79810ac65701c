#include "inject/kernels/ptx/addresses.h"

#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>

enum { MOST_SPAN_BYTES = 1 << 19 };

static bool is_near(const struct access *access) {
  return access->address->number > -MOST_SPAN_BYTES && access->address->number < MOST_SPAN_BYTES &&
         !access->length;
}

bool addresses_can_share_test(const struct access *a, const struct access *b) {
  return is_near(a) && is_near(b) && a->base == b->base && a->space == b->space && a->method == b->method &&
         a->bytes == b->bytes && slice_equals(a->statement->guard_text, b->statement->guard_text) &&
         (a->address->number - b->address->number) % a->bytes == 0;
}

struct span addresses_widen(struct span span, int64_t offset, int64_t bytes) {
  if (!span.bytes) return (struct span){offset, bytes};
  int64_t first = offset < span.first ? offset : span.first, end = span.first + span.bytes;
  return (struct span){first, (offset + bytes > end ? offset + bytes : end) - first};
}

struct span addresses_span(struct batch batch, const struct check *check, bool with_holders) {
  const struct access *access = &check->access;
  if (!is_near(access) || (!with_holders && access_holds_registers(access)))
    return (struct span){access->address->number, access->needed_bytes};
  struct span span = {0};
  for (const struct check *each = batch.checks; each < batch.checks + batch.count; each++) {
    const struct access *other = &each->access;
    if (other->is_proven || !addresses_can_share_test(access, other) ||
        (!with_holders && access_holds_registers(other)))
      continue;
    if (each < check) return (struct span){0};
    span = addresses_widen(span, other->address->number, other->needed_bytes);
  }
  return span;
}

// Sets a register to the address of a name, as an instruction of this space would need it.
static void put_name(struct writer *writer, uint32_t number, enum space space, const char *target) {
  const struct name *name = &writer->unit->names.items[number];
  if (!name->space) {
    writer_put(writer, "mov.u64 #%s, 0;", target);
  } else if (name->space == SPACE_REGISTER && name->bits == 32) {
    writer_put(writer, "cvt.s64.s32 #%s, %.*s;", target, SLICE_FORMAT(name->text));
  } else {
    writer_put(writer, "mov.b64 #%s, %.*s;", target, SLICE_FORMAT(name->text));
    if (space == SPACE_GENERIC && name->space != SPACE_REGISTER)
      writer_put(writer, "cvta.%s.u64 #%s, #%s;",
                 name->space == SPACE_SHARED  ? "shared"
                 : name->space == SPACE_LOCAL ? "local"
                                              : "global",
                 target, target);
  }
}

// The far end of a bulk copy.
static void add_length(struct writer *writer, const struct access *access) {
  writer_put(writer, "mov.u32 #i, %.*s;", SLICE_FORMAT(access->length->text));
  writer_put(writer, "max.u32 #i, #i, %u;", access->bytes);
  writer_put(writer, "sub.u32 #i, #i, %u;", access->bytes);
  writer_put(writer, "mad.wide.u32 #x, #i, 1, #x;");
}

void addresses_put(struct writer *writer, const struct access *access, int64_t offset) {
  put_name(writer, access->base, access->space, "x");
  if (offset) writer_put(writer, "add.s64 #x, #x, %" PRId64 ";", offset);
  if (access->length) add_length(writer, access);
  writer_put(writer, "cvt.u32.u64 #low, #x;");
}

void addresses_put_misalignment(struct writer *writer, const struct access *access, int64_t offset) {
  bool is_aligned = 1u << writer->values.zero_bits[access->base] >= access->bytes &&
                    offset % access->bytes == 0 && !access->length;
  writer_put(writer, "and.b32 #i, #low, %u;", is_aligned ? 0 : access->bytes - 1);
}

void addresses_put_bounds(struct writer *writer, const struct access *access) {
  struct region region = access->region;
  if (!region.variable) {
    writer_put(writer, "mov.b64 #y, -1;");
    writer_put(writer, "mov.u32 #i, %%total_smem_size;");
    writer_put(writer, "add.u32 #i, #i, %d;", SHARED_RESERVED_BYTES);
    return;
  }
  put_name(writer, region.variable, access->space, "y");
  if (region.offset) writer_put(writer, "add.s64 #y, #y, %" PRId64 ";", region.offset);
  if (writer->unit->names.items[region.variable].is_dynamic)
    writer_put(writer, "mov.u32 #i, %%dynamic_smem_size;");
  else
    writer_put(writer, "mov.u32 #i, %" PRIu64 ";", region.bytes);
}

void addresses_put_bounds_test(struct writer *writer, const struct access *access, int64_t bytes,
                               const char *predicate) {
  addresses_put_bounds(writer, access);
  writer_put(writer, "sub.s32 #i, #i, %" PRId64 ";", bytes - 1);
  writer_put(writer, "max.s32 #i, #i, 0;");
  if (access->space != SPACE_SHARED) {
    writer_put(writer, "sub.s64 #y, #x, #y;");
    writer_put(writer, "cvt.u64.u32 #z, #i;");
    writer_put(writer, "setp.ge.or.u64 #%s, #y, #z, #%s;", predicate, predicate);
    return;
  }
  if (access->region.variable) {
    writer_put(writer, "cvt.u32.u64 #j, #y;");
    writer_put(writer, "sub.u32 #j, #low, #j;");
  } else {
    writer_put(writer, "and.b32 #j, #low, %d;", SHARED_OFFSET_MASK);
  }
  writer_put(writer, "setp.ge.or.u32 #%s, #j, #i, #%s;", predicate, predicate);
}
