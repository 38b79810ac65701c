#include "inject/kernels/ptx/bulk_checks.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/bulk_copies.h"
#include "inject/kernels/ptx/lookups.h"
#include "inject/kernels/ptx/quick_checks.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

// The copy covers #bytes at each side's address, of which those from #from to #upto must be in bounds.
// #mask has a bit for each of every 16 bytes that is copied. #drops becomes other than 0 if it is to be
// dropped.
static void put_declarations(struct writer *writer) {
  writer_put(writer, ".reg .b32 #bytes, #from, #upto, #mask, #drops;");
  writer_put(writer, ".reg .b64 #first, #last, #map; .reg .b16 #narrow;");
}

static void put_mask(struct writer *writer, const char *target, const struct ptx_operand *mask) {
  writer_put(writer, "mov.b16 #narrow, %.*s; cvt.u32.u16 #%s, #narrow;", SLICE_FORMAT(mask->text), target);
}

// After #bytes has been set, sets the rest.
static void put_extent(struct writer *writer, const struct bulk_copy *copy) {
  writer_put(writer, "mov.b32 #from, 0; sub.s32 #upto, #bytes, 1; mov.b32 #mask, 0xFFFF; mov.b32 #drops, 0;");
  if (copy->ignored_before) {
    writer_put(writer, "mov.b32 #from, %.*s;", SLICE_FORMAT(copy->ignored_before->text));
    writer_put(writer, "sub.s32 #upto, #upto, %.*s;", SLICE_FORMAT(copy->ignored_after->text));
  }
  if (!copy->byte_mask) return;
  put_mask(writer, "mask", copy->byte_mask);
  writer_put(writer, "brev.b32 #from, #mask; clz.b32 #from, #from;");
  writer_put(writer, "clz.b32 #i, #mask; sub.s32 #i, #i, 16; sub.s32 #upto, #upto, #i;");
  writer_put(writer, "setp.eq.u32 #p, #mask, 0; @#p mov.b32 #upto, -1;");
}

// Sets #first and #last to the addresses of a side's two ends, and #k to those bits that must be 0 but are
// not.
static void put_ends(struct writer *writer, const struct access *side) {
  addresses_put(writer, side, side->address->number);
  writer_put(writer, "mad.wide.s32 #first, #from, 1, #x; mad.wide.s32 #last, #upto, 1, #x;");
  writer_put(writer, "and.b32 #k, #low, %u;", side->how & HOW_ALIGNMENT);
  writer_put(writer, "and.b32 #i, #bytes, %d; or.b32 #k, #k, #i;", BULK_ALIGNMENT - 1);
}

// Adds to #bad whether the side may be faulty, or is global and may not be wholly written yet.
static void put_quick_test(struct writer *writer, const struct access *side) {
  static const char *const ends[] = {"first", "last"};
  put_ends(writer, side);
  writer_put(writer, "setp.ne.or.u32 #bad, #k, 0, #bad;");
  for (size_t i = 0; i < COUNT_OF(ends); i++) {
    writer_put(writer, "mov.b64 #x, #%s; cvt.u32.u64 #low, #x;", ends[i]);
    quick_checks_put_range_test(writer, side, 1, "bad");
  }
}

// A target is marked even if the copy is dropped, since reads of it would only follow from that fault.
static void put_call(struct writer *writer, const struct access *side) {
  uint32_t site = sites_add(writer, side->statement, sites_describe(writer, side));
  put_ends(writer, side);
  uint32_t how = access_checks_put_target(writer, side);
  writer_put(writer, " call (#i), __gputally_check_ends, (%u, %u, #k, #first, #last, #y, #z);", site, how);
  writer_put(writer, "or.b32 #drops, #drops, #i;");
  if (side->method == BY_SHADOW && (side->how & HOW_WRITES))
    writer_put(writer, " call __gputally_mark_rows, (#first, #last, 1, 0, #mask);");
}

// The host opens a window for the tensor of a map that is among the kernel's arguments, as for a pointer.
static struct manifest_root root_of_map(const struct writer *writer, const struct bulk_copy *copy) {
  struct fixed_address map = writer->analysis->values.fixed[copy->map];
  const struct name *argument = unit_name(writer->unit, map.variable);
  bool is_inside = map.offset >= 0 && (uint64_t)map.offset + TENSOR_MAP_BYTES <= argument->bytes;
  if (argument->space != SPACE_ARGUMENT || !is_inside) return (struct manifest_root){0};
  return (struct manifest_root){.is_argument = true,
                                .parameter = map.variable - writer->function->first_parameter,
                                .offset = (uint32_t)map.offset,
                                .is_tensor_map = true};
}

// Sets #map to what the host knows of the tensor map, and #bytes to the size of its box. Then checks the box
// in global memory. A map that the host has not seen is logged, and its copy is made unchecked.
static void put_tensor_check(struct writer *writer, const struct statement *statement,
                             const struct bulk_copy *copy, uint32_t label) {
  uint32_t how = HOW_TENSOR;
  if (copy->to == SPACE_GLOBAL) how |= HOW_WRITES;
  if (copy->reduces) how |= HOW_USES;
  uint32_t site = sites_add(writer, statement, (struct manifest_site){.bytes = 1, .how = how});
  writer_put(writer, " call (#map), __gputally_find_tensor, (%u, %.*s);", site,
             SLICE_FORMAT(unit_name(writer->unit, copy->map)->text));
  writer_put(writer, "setp.eq.u64 #p, #map, 0; @#p bra $gt_made%u;", label);
  writer_put(writer, "ld.global.u32 #bytes, [#map + %d];", TENSOR_BOX_BYTES);
  put_extent(writer, copy);
  struct manifest_root root = root_of_map(writer, copy);
  lookups_add_to_manifest(writer, root);
  if (root.is_argument) how |= HOW_FROM_ARGUMENT;
  writer_put(writer, " call (#drops), __gputally_check_box, (%u, %u, #map", site, how);
  for (size_t i = 0; i < MOST_TENSOR_DIMENSIONS; i++) {
    if (i < copy->dimensions)
      writer_append(writer, ", %.*s", SLICE_FORMAT(copy->coordinates[i]));
    else
      writer_append(writer, ", 0");
  }
  writer_append(writer, ");");
}

// Does to the barriers what the dropped copy would have done.
static void put_arrival(struct writer *writer, const struct bulk_copy *copy, uint32_t label) {
  static const char arrive[] = "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64";
  if (!copy->receivers) {
    writer_put(writer, "%s %.*s, #bytes;", arrive, SLICE_FORMAT(copy->barrier->text));
    return;
  }
  struct access barrier = {.base = unit_name_in(writer->unit, copy->barrier), .space = SPACE_SHARED};
  addresses_put(writer, &barrier, copy->barrier->number);
  put_mask(writer, "mask", copy->receivers);
  writer_put(writer, "$gt_receiver%u: setp.eq.u32 #p, #mask, 0; @#p bra $gt_passed%u;", label, label);
  writer_put(writer, "bfind.u32 #i, #mask; mapa.shared::cluster.u32 #j, #low, #i;");
  writer_put(writer, "%s [#j], #bytes;", arrive);
  writer_put(writer, "shl.b32 #j, 1, #i; xor.b32 #mask, #mask, #j; bra $gt_receiver%u;", label);
}

void bulk_checks_write(struct writer *writer, struct accesses sides) {
  const struct statement *statement = sides.items[0].statement;
  struct bulk_copy copy;
  bool is_known = bulk_copies_decode(writer->unit, statement, &copy);
  ASSERT(is_known);
  uint32_t label = writer_new_label(writer);
  writer_put(writer, "{");
  put_declarations(writer);
  if (statement->guard) {
    writer_put(writer, "mov.pred #p, %.*s;", SLICE_FORMAT(statement->guard_text));
    writer_put(writer, "@!#p bra $gt_passed%u;", label);
  }
  if (copy.bytes) {
    writer_put(writer, "mov.b32 #bytes, %.*s;", SLICE_FORMAT(copy.bytes->text));
    put_extent(writer, &copy);
  } else {
    put_tensor_check(writer, statement, &copy, label);
  }

  writer_put(writer, "setp.ne.u32 #bad, #drops, 0;");
  for (size_t i = 0; i < sides.count; i++) put_quick_test(writer, &sides.items[i]);
  writer_put(writer, "@!#bad bra $gt_made%u;", label);
  for (size_t i = 0; i < sides.count; i++) put_call(writer, &sides.items[i]);
  writer_put(writer, "setp.eq.u32 #p, #drops, 0; @#p bra $gt_made%u;", label);
  if (copy.barrier) put_arrival(writer, &copy, label);
  writer_put(writer, "bra $gt_passed%u;", label);
  writer_put(writer, "$gt_made%u:", label);
  writer_copy(writer, statement);
  writer_put(writer, "$gt_passed%u:", label);
  writer_put(writer, "}");
}
