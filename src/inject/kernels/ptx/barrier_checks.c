#include "inject/kernels/ptx/barrier_checks.h"

#include "format/kernel_fault.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

// What lies between this and end_rare runs only if the predicate is set. A predicated call would do the same,
// but the assembler could not be told that it is rare.
static uint32_t begin_rare(struct writer *writer, const struct statement *near, const char *predicate) {
  uint32_t label = writer_new_label(writer);
  writer_put(writer, "@!#%s bra $gt_right%u;", predicate, label);
  writer_put_frequency(writer, near, FREQUENCY_ON_FAULT);
  return label;
}

static void end_rare(struct writer *writer, const struct statement *near, uint32_t label) {
  writer_put(writer, "$gt_right%u:", label);
  writer_put_frequency(writer, near, FREQUENCY_USUAL);
}

static bool has_independent_lanes(const struct writer *writer) {
  return writer->unit->architecture >= FIRST_WITH_INDEPENDENT_LANES;
}

// In each round a thread offers one bit of its barrier's code, and learns whether anyone's was set. If its
// own was not, that shows a thread at another barrier. The rounds are of the kind of barrier that threads may
// come to by different ways, and that does not wait for threads that have exited.
static void put_rounds(struct writer *writer, const struct statement *statement, struct barrier barrier,
                       uint32_t site) {
  writer_put(writer, "mov.pred #bad, 0;");
  writer_put(writer, "ld.const.u32 #offsets, [%s + %d];", writer->state_name, STATE_OFFSET_MASK);
  // A lane that has been slow to report a fault runs apart from its warp, and must first be brought back.
  if (has_independent_lanes(writer)) writer_put(writer, "bar.warp.sync -1;");
  for (uint32_t round = 0; round < barrier.rounds; round++) {
    bool bit = barrier.code >> round & 1;
    writer_put(writer, "mov.pred #p, %d;", bit);
    writer_put(writer, "barrier.red.or.pred #q, 0, #p;");
    // When a warp's lanes meet from two barriers, all run the code of one. So even a result that tells
    // nothing must be used, or the assembler leaves it out of that code.
    // It is joined to a test that is never true.
    bool tells_nothing = bit || !barrier.is_aligned;
    if (tells_nothing) writer_put(writer, "setp.eq.and.u32 #q, #offsets, 1, #q;");
    writer_put(writer, "or.pred #bad, #bad, #q;");
  }
  uint32_t label = begin_rare(writer, statement, "bad");
  writer_put(writer, "call __gputally_report, (%u, %d, 0, 0);", site, FAULT_CODE_OTHER_BARRIER);
  end_rare(writer, statement, label);
}

// Tests the mask in #k. It must name the lane itself, and the lanes that it names and that are here too must
// have the same mask. A wrong one is replaced by one that can neither trap nor hang.
static void put_mask_test(struct writer *writer, const struct statement *statement,
                          const struct ptx_operand *mask, uint32_t site) {
  // #j becomes the named lanes that have another mask. A constant is the same for all.
  writer_put(writer, "mov.u32 #low, %%lanemask_eq;");
  writer_put(writer, "mov.b32 #j, 0;");
  bool may_differ = values_source(writer->analysis, mask)->reference_count > 0;
  if (may_differ && has_independent_lanes(writer)) {
    writer_put(writer, "activemask.b32 #i;");
    writer_put(writer, "match.any.sync.b32 #j, #k, #i;");
    writer_put(writer, "xor.b32 #j, #j, #i;");
    writer_put(writer, "and.b32 #j, #j, #k;");
  }
  // #q becomes whether the lane is missing from its own mask.
  writer_put(writer, "and.b32 #i, #k, #low;");
  writer_put(writer, "setp.eq.u32 #q, #i, 0;");
  writer_put(writer, "setp.ne.or.u32 #p, #j, 0, #q;");

  uint32_t label = begin_rare(writer, statement, "p");
  writer_put(writer, "cvt.u64.u32 #x, #k;");
  writer_put(writer, "@#q mov.u32 #j, %%laneid;");
  writer_put(writer, "cvt.u64.u32 #y, #j;");
  writer_put(writer, "selp.u32 #i, %d, %d, #q;", FAULT_CODE_LANE_MISSING, FAULT_CODE_MASKS_DIFFER);
  writer_put(writer, "call __gputally_report, (%u, #i, #x, #y);", site);
  writer_put(writer, "not.b32 #j, #j;");
  writer_put(writer, "and.b32 #k, #k, #j;");
  writer_put(writer, "selp.b32 #k, #low, #k, #q;");
  end_rare(writer, statement, label);
}

// A lane that comes without some of those that it waits for announces its wait.
// #use says whether it has done so.
static void put_watch_start(struct writer *writer, const struct statement *statement, bool has_mask,
                            uint32_t site) {
  writer_put(writer, "activemask.b32 #i;");
  writer_put(writer, "not.b32 #i, #i;");
  if (has_mask) writer_put(writer, "and.b32 #i, #i, #k;");
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  writer_put(writer, "mov.b64 #use, 0;");
  uint32_t label = begin_rare(writer, statement, "p");
  writer_put(writer, "call (#use), __gputally_announce_wait, (%u, %s, #i);", site, has_mask ? "%gt_k" : "0");
  end_rare(writer, statement, label);
}

static void put_watch_end(struct writer *writer, const struct statement *statement) {
  writer_put(writer, "setp.ne.u64 #p, #use, 0;");
  uint32_t label = begin_rare(writer, statement, "p");
  writer_put(writer, "call __gputally_end_wait, (#use);");
  end_rare(writer, statement, label);
}

// The rounds take the place of a barrier, unless it reduces and so has a result. One that is only watched is
// replaced too, because the aligned kind would take a part of a warp for the whole.
static void write_block_barrier(struct writer *writer, const struct statement *statement,
                                struct barrier barrier, uint32_t site) {
  if (barrier.group) put_rounds(writer, statement, barrier, site);
  if (slice_has(statement->word, "red"))
    writer_copy(writer, statement);
  else if (!barrier.group)
    writer_put(writer, "barrier.sync 0;");
}

static struct barrier plan_for(const struct analysis *analysis, const struct statement *statement) {
  return analysis->barriers[unit_index_of(analysis->unit, statement)];
}

static bool has_doubtful_mask(const struct analysis *analysis, const struct statement *statement) {
  const struct ptx_operand *mask = barriers_mask_of(analysis->unit, statement);
  return mask && !barriers_mask_is_full(analysis, mask);
}

bool barrier_checks_apply(const struct analysis *analysis, const struct statement *statement) {
  struct barrier barrier = plan_for(analysis, statement);
  return barrier.group || barrier.is_watched || has_doubtful_mask(analysis, statement);
}

void barrier_checks_write(struct writer *writer, const struct statement *statement) {
  struct barrier barrier = plan_for(writer->analysis, statement);
  const struct ptx_operand *mask = barriers_mask_of(writer->unit, statement);
  uint32_t site = sites_add(writer, statement, (struct manifest_site){.group = barrier.group});
  uint32_t label = writer_new_label(writer);
  if (statement->guard) {
    writer_put(writer, "mov.pred #p, %.*s;", SLICE_FORMAT(statement->guard_text));
    writer_put(writer, "@!#p bra $gt_passed%u;", label);
  }
  if (mask) {
    writer_put(writer, "mov.b32 #k, %.*s;", SLICE_FORMAT(mask->text));
    if (!barriers_mask_is_full(writer->analysis, mask)) put_mask_test(writer, statement, mask, site);
  }
  if (barrier.is_watched) put_watch_start(writer, statement, mask != NULL, site);
  if (mask)
    writer_copy_with(writer, statement, mask->text, "%gt_k");
  else
    write_block_barrier(writer, statement, barrier, site);
  if (barrier.is_watched) put_watch_end(writer, statement);
  writer_put(writer, "$gt_passed%u:", label);
  writer_put_frequency(writer, statement, FREQUENCY_USUAL);
}
