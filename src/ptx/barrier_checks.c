#include "ptx/barrier_checks.h"

#include "ptx/protocol.h"

enum { FIRST_WITH_MATCH = 70 }; // the architecture that brought match.sync

static uint32_t put_guard(struct writer *writer, const struct statement *statement) {
  uint32_t label = writer->labels++;
  struct slice guard = statement->guard_text;
  if (!guard.length) return label;
  writer_put(writer, "mov.pred #p, %.*s;", SLICE_FORMAT(guard));
  writer_put(writer, "@!#p bra $gt_passed%u;", label);
  return label;
}

// In each round a thread offers one bit of its barrier's code, and learns whether anyone's was set. The
// rounds are of the kind of barrier that threads may come to by different ways, and that does not wait for
// threads that have exited.
void barrier_checks_write_block(struct writer *writer, const struct statement *statement, struct barrier barrier) {
  uint32_t label = put_guard(writer, statement);
  writer_put(writer, "mov.pred #bad, 0;");
  for (uint32_t round = 0; round < barrier.rounds; round++) {
    bool bit = barrier.code >> round & 1;
    writer_put(writer, "mov.pred #p, %d;", bit);
    writer_put(writer, "barrier.red.or.pred #q, 0, #p;");
    if (!bit) writer_put(writer, "or.pred #bad, #bad, #q;");
  }
  if (barrier.is_judged)
    writer_put(writer, "@#bad call __gputally_report, (%u, %d, 0, 0);",
               writer_add_site(writer, statement, (struct manifest_site){.group = barrier.group}),
               SEEN_OTHER_BARRIER);
  if (slice_has(statement->word, "red")) writer_copy(writer, statement);
  writer_put(writer, "$gt_passed%u:", label);
}

static bool has_doubtful_mask(const struct writer *writer, const struct statement *statement,
                              const struct ptx_operand *mask) {
  if (!statement_is(statement, "shfl vote match redux") && !(statement_is(statement, "bar") && slice_has(statement->word, "warp")))
    return false;
  return slice_has(statement->word, "sync") && mask->is_simple &&
         (unit_name_in(writer->unit, mask) || (uint32_t)mask->number != UINT32_MAX);
}

// Lanes that come here together must agree about each other. A wrong mask is replaced by one that can
// neither trap nor hang.
bool barrier_checks_write_warp(struct writer *writer, const struct statement *statement) {
  const struct ptx_operand *mask = unit_operand(writer->unit, statement, statement->operand_count - 1);
  if (!has_doubtful_mask(writer, statement, mask)) return false;
  uint32_t site = writer_add_site(writer, statement, (struct manifest_site){0});
  uint32_t label = put_guard(writer, statement);
  writer_put(writer, "mov.b32 #k, %.*s;", SLICE_FORMAT(mask->text));
  writer_put(writer, "mov.u32 #low, %%lanemask_eq;");
  writer_put(writer, "mov.b32 #j, 0;");
  if (mask->reference_count && writer->unit->architecture >= FIRST_WITH_MATCH) {
    writer_put(writer, "activemask.b32 #i;");
    writer_put(writer, "match.any.sync.b32 #j, #k, #i;");
    writer_put(writer, "xor.b32 #j, #j, #i;");
    writer_put(writer, "and.b32 #j, #j, #k;");
  }
  writer_put(writer, "and.b32 #i, #k, #low;");
  writer_put(writer, "setp.eq.u32 #q, #i, 0;");
  writer_put(writer, "setp.ne.or.u32 #p, #j, 0, #q;");
  writer_put(writer, "@!#p bra $gt_right%u;", label);
  writer_put(writer, "cvt.u64.u32 #x, #k;");
  writer_put(writer, "@#q mov.u32 #j, %%laneid;");
  writer_put(writer, "cvt.u64.u32 #y, #j;");
  writer_put(writer, "selp.u32 #i, %d, %d, #q;", SEEN_LANE_MISSING, SEEN_MASKS_DIFFER);
  writer_put(writer, "call __gputally_report, (%u, #i, #x, #y);", site);
  writer_put(writer, "not.b32 #j, #j;");
  writer_put(writer, "and.b32 #k, #k, #j;");
  writer_put(writer, "selp.b32 #k, #low, #k, #q;");
  writer_put(writer, "$gt_right%u:", label);
  writer_copy_with(writer, statement, mask->text, "%gt_k");
  writer_put(writer, "$gt_passed%u:", label);
  return true;
}
