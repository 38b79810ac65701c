#include "inject/kernels/ptx/quick_checks.h"

#include "inject/kernels/ptx/lookups.h"

#include <inttypes.h>

// No branch may follow a call's argument.
bool quick_checks_apply(struct batch batch) {
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++)
    if ((check->access.method == BY_SHADOW && !check->roots.first) || check->access.is_passed) return false;
  return true;
}

static void put_window_test(struct writer *writer, uint32_t root, bool is_loaded, int64_t bytes,
                            const char *predicate) {
  if (root != writer->root_at_hand) lookups_put_ready_range(writer, writer->root_at_hand = root, is_loaded);
  writer_put(writer, "setp.lt.or.s64 #%s, #x, #start, #%s;", predicate, predicate);
  writer_put(writer, "sub.s64 #y, #end, %" PRId64 ";", bytes);
  writer_put(writer, "setp.gt.or.s64 #%s, #x, #y, #%s;", predicate, predicate);
}

static void put_windows_test(struct writer *writer, struct root_pair roots, int64_t bytes,
                             const char *predicate) {
  writer_put(writer, "mov.pred #q, 0; mov.pred #neither, 0;");
  put_window_test(writer, roots.first, false, bytes, "neither");
  put_window_test(writer, roots.second, false, bytes, "q");
  writer_put(writer, "and.pred #q, #q, #neither; or.pred #%s, #%s, #q;", predicate, predicate);
}

// #k gathers the low bits that must be 0.
static void put_test(struct writer *writer, const struct check *check, struct span span) {
  const struct access *access = &check->access;
  struct slice guard = access->statement->guard_text;
  const char *predicate = guard.length ? "p" : "bad";
  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, guard.length ? "setp.ne.u32 #p, #i, 0;" : "or.b32 #k, #k, #i;");
  if (check->roots.second)
    put_windows_test(writer, check->roots, span.bytes, predicate);
  else if (check->roots.first)
    put_window_test(writer, check->roots.first, true, span.bytes, predicate);
  else
    addresses_put_bounds_test(writer, access, span.bytes, predicate);
  if (!guard.length) return;
  writer_put_guard(writer, access->statement, "p");
  writer_put(writer, "or.pred #bad, #bad, #p;");
}

void quick_checks_write(struct writer *writer, struct batch batch) {
  writer->root_at_hand = 0;
  writer_put(writer, "mov.pred #bad, 0;");
  writer_put(writer, "mov.b32 #k, 0;");
  for (const struct check *check = batch.checks; check < batch.checks + batch.count; check++) {
    struct span span = check->access.is_proven ? (struct span){0} : addresses_span(batch, check, true);
    if (span.bytes) put_test(writer, check, span);
  }
  writer_put(writer, "setp.ne.or.u32 #bad, #k, 0, #bad;");
}
