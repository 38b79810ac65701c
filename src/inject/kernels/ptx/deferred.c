#include "inject/kernels/ptx/deferred.h"

#include "format/kernel_fault.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>

enum { MOST_EXACT_ACCESSES = 48 };

static bool is_eligible(const struct access *access) {
  return access->space == SPACE_SHARED && access->base && !access->is_proven &&
         statement_is(access->statement, "ld st atom red");
}

// #faulty is the site of the latest fault plus 1, and #offset its place. For each check, #inside is whether
// it passed, and #base the base that its loads may use.
void deferred_begin_function(struct writer *writer) {
  size_t count = 0;
  for (size_t at = writer->function->header; at < writer->function->end; at++) {
    struct accesses accesses =
        accesses_of(writer->unit, &writer->values, &writer->unit->statements.items[at]);
    count += accesses.count && is_eligible(accesses.items);
  }
  writer->defers = count > MOST_EXACT_ACCESSES;
  if (writer->defers)
    writer_put(writer, ".reg .b32 #faulty, #offset, #base<%d>; .reg .pred #inside<%d>;", MOST_CHECKS,
               MOST_CHECKS);
}

void deferred_write_start(struct writer *writer) {
  if (writer->defers) writer_put(writer, "mov.b32 #faulty, 0; mov.b32 #offset, 0;");
}

void deferred_write_at_exit(struct writer *writer, const struct statement *statement) {
  if (!writer->defers) return;
  writer_put(writer, "setp.ne.u32 #p, #faulty, 0; sub.u32 #j, #faulty, 1; cvt.s64.s32 #x, #offset;");
  writer_put_guard(writer, statement, "p");
  writer_put(writer, "mov.u32 #i, %%dynamic_smem_size; cvt.u64.u32 #y, #i;");
  writer_put(writer, "@#p call __gputally_report, (#j, %d, #x, #y);", FAULT_CODE_DEFERRED);
}

bool deferred_takes(const struct writer *writer, const struct access *access) {
  return writer->defers && is_eligible(access);
}

// A test covers the accesses of its line that follow with the same base, until that is set again.
static bool covers(const struct writer *writer, const struct access *first, const struct access *later) {
  const struct statement *setter = writer->values.definitions[first->base];
  bool is_constant = writer->unit->names.items[first->base].space != SPACE_REGISTER;
  return first == later ||
         (addresses_can_share_test(first, later) && first->statement->line == later->statement->line &&
          (first->how & HOW_WRITES) == (later->how & HOW_WRITES) && !first->statement->guard &&
          (is_constant || (setter && (setter < first->statement || setter > later->statement))));
}

static const struct check *leader_of(const struct writer *writer, struct batch batch,
                                     const struct check *check) {
  const struct check *leader = batch.checks; // covering is transitive, so the first is itself a leader
  while (!covers(writer, &leader->access, &check->access)) leader++;
  return leader;
}

static struct span span_of(const struct writer *writer, struct batch batch, const struct check *leader) {
  struct span span = {0};
  for (const struct check *check = leader; check < batch.checks + batch.count; check++)
    if (covers(writer, &leader->access, &check->access))
      span = addresses_widen(span, (int32_t)check->access.address->number, check->access.needed_bytes);
  return span;
}

// A faulty load or atomic update is made at the start of the variable instead.
static void put_test(struct writer *writer, const struct access *access, struct span span, size_t number) {
  struct slice variable = writer->unit->names.items[access->region.variable].text;
  uint32_t site =
      writer_add_site(writer, access->statement,
                      (struct manifest_site){.variable = manifest_add_text(&writer->manifest, variable),
                                             .bytes = access->needed_bytes,
                                             .how = access->how,
                                             .span = (uint32_t)span.bytes,
                                             .extent = (uint32_t)access->region.bytes});
  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  addresses_put_bounds_test(writer, access, span.bytes, "p"); // which leaves the offset in #j
  writer_put_guard(writer, access->statement, "p");
  writer_put(writer, "@#p mov.b32 #faulty, %u; @#p mov.b32 #offset, #j;", site + 1);
  writer_put(writer, "not.pred #inside%zu, #p;", number);
  writer_put(writer, "sub.u32 #j, #low, #j; selp.b32 #low, #j, #low, #p;");
  writer_put(writer, "sub.u32 #base%zu, #low, %" PRId64 ";", number, span.first);
}

void deferred_write_instruction(struct writer *writer, struct batch batch, const struct check *check) {
  const struct access *access = &check->access;
  const struct check *leader = leader_of(writer, batch, check);
  size_t number = (size_t)(leader - batch.checks);
  if (leader == check) put_test(writer, access, span_of(writer, batch, leader), number);
  if (statement_is(access->statement, "st red")) {
    writer_put(writer, "mov.pred #p, #inside%zu;", number);
    struct statement rest = writer_put_condition(writer, access->statement, "p");
    writer_copy(writer, &rest);
    return;
  }
  char address[64];
  snprintf(address, sizeof address, "[%%gt_base%zu + %d]", number, (int32_t)access->address->number);
  writer_copy_with(writer, access->statement, access->address->text, address);
}
