#include "inject/kernels/ptx/quick_checks.h"

#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/lookups.h"

#include <inttypes.h>

// The quick checks of one batch, as they are being written.
struct quick_checks {
  struct writer *writer;
  uint32_t current_root; // the one whose ready range is in #start and #end
};

bool quick_checks_apply(struct batch batch) {
  for (size_t i = 0; i < batch.count; i++) {
    const struct access *access = batch.checks[i].access;
    if (access->method == BY_SHADOW && !access->roots.first) return false;
    if (access->is_call_argument) return false; // no branch may come between that and its call
  }
  return true;
}

// Adds to a predicate whether `bytes` at #x leave the root's ready range.
static void put_window_test(struct quick_checks *checks, uint32_t root, bool is_loaded, int64_t bytes,
                            const char *predicate) {
  struct writer *writer = checks->writer;
  if (root != checks->current_root) {
    lookups_put_ready_range(writer, root, is_loaded);
    checks->current_root = root;
  }
  writer_put(writer, "setp.lt.or.s64 #%s, #x, #start, #%s;", predicate, predicate);
  writer_put(writer, "sub.s64 #y, #end, %" PRId64 ";", bytes);
  writer_put(writer, "setp.gt.or.s64 #%s, #x, #y, #%s;", predicate, predicate);
}

// A pointer with two roots passes in the window of either.
static void put_two_windows_test(struct quick_checks *checks, struct root_pair roots, int64_t bytes,
                                 const char *predicate) {
  writer_put(checks->writer, "mov.pred #q, 0; mov.pred #neither, 0;");
  put_window_test(checks, roots.first, false, bytes, "neither");
  put_window_test(checks, roots.second, false, bytes, "q");
  writer_put(checks->writer, "and.pred #q, #q, #neither; or.pred #%s, #%s, #q;", predicate, predicate);
}

static void put_range_test(struct quick_checks *checks, const struct access *access, int64_t bytes,
                           const char *predicate) {
  if (access->roots.second)
    put_two_windows_test(checks, access->roots, bytes, predicate);
  else if (access->roots.first)
    put_window_test(checks, access->roots.first, true, bytes, predicate);
  else
    addresses_put_bounds_test(checks->writer, access, bytes, predicate);
}

void quick_checks_put_range_test(struct writer *writer, const struct access *access, int64_t bytes,
                                 const char *predicate) {
  struct quick_checks checks = {.writer = writer};
  if (access->method == BY_SHADOW && !access->roots.first)
    writer_put(writer, "mov.pred #%s, 1;", predicate);
  else
    put_range_test(&checks, access, bytes, predicate);
}

// An access with a guard is tested in a predicate of its own, so that it fails only where it is made.
static void put_test(struct quick_checks *checks, const struct access *access, struct span span) {
  struct writer *writer = checks->writer;
  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  if (access->statement->guard) {
    writer_put(writer, "setp.ne.u32 #p, #i, 0;");
    put_range_test(checks, access, span.bytes, "p");
    writer_put_guard(writer, access->statement, "p");
    writer_put(writer, "or.pred #bad, #bad, #p;");
  } else {
    writer_put(writer, "or.b32 #k, #k, #i;");
    put_range_test(checks, access, span.bytes, "bad");
  }
}

// #k gathers the misaligned bits of the accesses that have no guard, so that one comparison serves them all.
void quick_checks_write(struct writer *writer, struct batch batch) {
  struct quick_checks checks = {.writer = writer};
  writer_put(writer, "mov.pred #bad, 0;");
  writer_put(writer, "mov.b32 #k, 0;");
  for (size_t i = 0; i < batch.count; i++) {
    struct span span = batches_span(batch, &batch.checks[i], SHARE_ALL);
    if (span.bytes) put_test(&checks, batch.checks[i].access, span);
  }
  writer_put(writer, "setp.ne.or.u32 #bad, #k, 0, #bad;");
}
