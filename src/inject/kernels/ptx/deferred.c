#include "inject/kernels/ptx/deferred.h"

#include "base/invariant.h"
#include "format/kernel_fault.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>

enum { MOST_ACCESSES_CHECKED_AT_ONCE = 48 }; // a function with more has its checks deferred

static bool is_eligible(const struct access *access) {
  return access->space == SPACE_SHARED && access->base && !access->is_proven && !access->is_in_cluster &&
         statement_is(access->statement, "ld st atom red");
}

bool deferred_applies(const struct writer *writer) {
  size_t count = 0;
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    struct accesses accesses = accesses_of(writer->analysis, statement);
    if (accesses.count && is_eligible(&accesses.items[0])) count++;
  }
  return count > MOST_ACCESSES_CHECKED_AT_ONCE;
}

// #faulty is 1 plus the site of the latest fault, and #offset is where that was. For check N of a batch,
// #insideN is whether it passed, and #baseN is the base that its loads may use.
static void begin_function(struct writer *writer) {
  writer->defers_checks = deferred_applies(writer);
  if (writer->defers_checks)
    writer_put(writer, ".reg .b32 #faulty, #offset, #base<%d>; .reg .pred #inside<%d>;", MOST_CHECKS,
               MOST_CHECKS);
}

static void put_start(struct writer *writer, const struct statement *first) {
  (void)first;
  if (writer->defers_checks) writer_put(writer, "mov.b32 #faulty, 0; mov.b32 #offset, 0;");
}

// The host works out the fault from the site and the offset. It is also sent the size of the dynamic
// shared memory, which the manifest cannot give.
static void put_report(struct writer *writer, const struct statement *leaving) {
  if (!writer->defers_checks) return;
  writer_put(writer, "setp.ne.u32 #p, #faulty, 0; sub.u32 #j, #faulty, 1; cvt.s64.s32 #x, #offset;");
  writer_put_guard(writer, leaving, "p");
  writer_put(writer, "mov.u32 #i, %%dynamic_smem_size; cvt.u64.u32 #y, #i;");
  writer_put(writer, "@#p call __gputally_report, (#j, %d, #x, #y);", FAULT_CODE_DEFERRED);
}

const struct pass deferred_pass = {
    .begin_function = begin_function,
    .before_code = put_start,
    .before_exit = put_report,
};

bool deferred_takes(const struct writer *writer, const struct access *access) {
  return writer->defers_checks && is_eligible(access);
}

// Whether the base of two accesses surely has one value at both.
static bool keeps_base(const struct writer *writer, const struct access *first, const struct access *later) {
  if (unit_name(writer->unit, first->base)->space != SPACE_REGISTER) return true;
  const struct statement *definition = writer->analysis->values.definitions[first->base];
  return definition && (definition < first->statement || definition > later->statement);
}

// Whether the test of one access also serves a later one. They share a site, so they must be on one line, and
// both load or both store.
static bool covers(const struct writer *writer, const struct access *first, const struct access *later) {
  if (first == later) return true;
  if (first->statement->guard || !batches_can_share_test(first, later)) return false;
  bool can_share_site = first->statement->line == later->statement->line &&
                        (first->how & HOW_WRITES) == (later->how & HOW_WRITES);
  return can_share_site && keeps_base(writer, first, later);
}

// The index of the first check that covers an access. Covering is transitive, so that check has its own test.
static size_t first_covering(const struct writer *writer, struct batch batch, const struct access *access) {
  size_t index = 0;
  while (!covers(writer, batch.checks[index].access, access)) index++;
  return index;
}

static struct span span_covered_by(const struct writer *writer, struct batch batch, size_t index) {
  struct span span = {0};
  for (size_t i = index; i < batch.count; i++) {
    const struct access *access = batch.checks[i].access;
    if (covers(writer, batch.checks[index].access, access))
      span = batches_widen(span, (int32_t)access->address->number, access->needed_bytes);
  }
  return span;
}

static void put_test(struct writer *writer, const struct access *access, struct span span, size_t index) {
  struct manifest_site description = sites_describe(writer, access);
  description.span = (uint32_t)span.bytes;
  description.extent = (uint32_t)access->region.bytes;
  uint32_t site = sites_add(writer, access->statement, description);

  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  addresses_put_bounds_test(writer, access, span.bytes, "p"); // which leaves the offset in #j
  writer_put_guard(writer, access->statement, "p");
  writer_put(writer, "@#p mov.b32 #faulty, %u; @#p mov.b32 #offset, #j;", site + 1);
  writer_put(writer, "not.pred #inside%zu, #p;", index);
  // After a fault, the base is moved so that the span begins at the start of the variable.
  writer_put(writer, "sub.u32 #j, #low, #j; selp.b32 #low, #j, #low, #p;");
  writer_put(writer, "sub.u32 #base%zu, #low, %" PRId64 ";", index, span.first);
}

// A faulty store is skipped. An instruction that has a result is made at the moved base instead.
void deferred_write_instruction(struct writer *writer, struct batch batch, const struct check *check) {
  const struct access *access = check->access;
  size_t index = first_covering(writer, batch, access);
  ASSERT(index < MOST_CHECKS);
  if (&batch.checks[index] == check) put_test(writer, access, span_covered_by(writer, batch, index), index);
  if (statement_is(access->statement, "st red")) {
    writer_put(writer, "mov.pred #p, #inside%zu;", index);
    struct statement rest = writer_put_condition(writer, access->statement, "p");
    writer_copy(writer, &rest);
    return;
  }
  char address[64];
  snprintf(address, sizeof address, "[%%gt_base%zu + %d]", index, (int32_t)access->address->number);
  writer_copy_with(writer, access->statement, access->address->text, address);
}
