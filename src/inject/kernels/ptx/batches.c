#include "inject/kernels/ptx/batches.h"

#include <sys/param.h>

// Only offsets below this share a test, which keeps a span within the room that lookups.c leaves for it.
enum { MOST_SHARED_OFFSET = 1 << 19 };

struct batch batches_part_for(struct batch batch, const struct statement *statement) {
  if (!batch.count) return batch;
  size_t first = 0;
  while (first < batch.count && batch.checks[first].access->statement < statement) first++;
  size_t end = first;
  while (end < batch.count && batch.checks[end].access->statement == statement) end++;
  return (struct batch){batch.checks + first, end - first};
}

struct span batches_widen(struct span span, int64_t offset, int64_t bytes) {
  if (!span.bytes) return (struct span){offset, bytes};
  int64_t first = MIN(span.first, offset);
  int64_t end = MAX(span.first + span.bytes, offset + bytes);
  return (struct span){first, end - first};
}

static bool is_near_base(const struct access *access) {
  int64_t offset = access->address->number;
  return offset > -MOST_SHARED_OFFSET && offset < MOST_SHARED_OFFSET;
}

// One test of alignment must serve both, so they have one size and lie a multiple of it apart.
bool batches_can_share_test(const struct access *a, const struct access *b) {
  if (!is_near_base(a) || !is_near_base(b)) return false;
  if (a->base != b->base || a->space != b->space || a->method != b->method) return false;
  if (a->is_in_cluster != b->is_in_cluster) return false;
  if (!slice_equals(a->statement->guard_text, b->statement->guard_text)) return false;
  return a->bytes == b->bytes && (a->address->number - b->address->number) % a->bytes == 0;
}

static bool may_share(const struct access *access, enum sharing sharing) {
  return sharing == SHARE_ALL || !batches_needs_slot(access);
}

struct span batches_span(struct batch batch, const struct check *check, enum sharing sharing) {
  const struct access *access = check->access;
  if (access->is_proven) return (struct span){0};
  if (!is_near_base(access) || !may_share(access, sharing))
    return (struct span){access->address->number, access->needed_bytes};
  struct span span = {0};
  for (size_t i = 0; i < batch.count; i++) {
    const struct access *other = batch.checks[i].access;
    if (other->is_proven || !may_share(other, sharing) || !batches_can_share_test(access, other)) continue;
    if (&batch.checks[i] < check) return (struct span){0};
    span = batches_widen(span, other->address->number, other->needed_bytes);
  }
  return span;
}
