#include "inject/kernels/ptx/addresses.h"

#include "inject/kernels/ptx/alignments.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>

static const char *qualifier_of(enum space space) {
  switch (space) {
  case SPACE_SHARED: return "shared";
  case SPACE_LOCAL: return "local";
  case SPACE_CONSTANT: return "const";
  case SPACE_ARGUMENT: return "param";
  default: return "global";
  }
}

// Sets a register of ours to what a name stands for in the address of an instruction for this space.
static void put_base(struct writer *writer, uint32_t base, enum space space, const char *target) {
  const struct name *name = unit_name(writer->unit, base);
  if (name->space == SPACE_GENERIC) { // the address has no name, and is only a number
    writer_put(writer, "mov.u64 #%s, 0;", target);
  } else if (name->space == SPACE_REGISTER && name->bits == 32) {
    writer_put(writer, "cvt.s64.s32 #%s, %.*s;", target, SLICE_FORMAT(name->text));
  } else {
    writer_put(writer, "mov.b64 #%s, %.*s;", target, SLICE_FORMAT(name->text));
    if (space == SPACE_GENERIC && name->space != SPACE_REGISTER)
      writer_put(writer, "cvta.%s.u64 #%s, #%s;", qualifier_of(name->space), target, target);
  }
}

// Turns #x, an address anywhere in the cluster, into that of the same place in this thread block's shared
// memory.
static void put_own_place(struct writer *writer, const struct access *access) {
  writer_put(writer, "mov.u32 #i, %%cluster_ctarank;");
  if (access->is_generic_in_cluster) writer_put(writer, "cvta.to.shared::cluster.u64 #x, #x;");
  writer_put(writer, "cvt.u32.u64 #low, #x;");
  writer_put(writer, "mapa.shared::cluster.u32 #low, #low, #i;");
  writer_put(writer, "cvt.s64.s32 #x, #low;");
}

void addresses_put(struct writer *writer, const struct access *access, int64_t offset) {
  put_base(writer, access->base, access->space, "x");
  if (offset) writer_put(writer, "add.s64 #x, #x, %" PRId64 ";", offset);
  if (access->is_in_cluster) put_own_place(writer, access);
  writer_put(writer, "cvt.u32.u64 #low, #x;");
}

// Where the address is surely aligned the mask is 0, and the assembler removes the test.
void addresses_put_misalignment(struct writer *writer, const struct access *access, int64_t offset) {
  bool is_aligned =
      alignments_is_multiple(writer->analysis, access->base, access->bytes) && offset % access->bytes == 0;
  writer_put(writer, "and.b32 #i, #low, %u;", is_aligned ? 0 : access->bytes - 1);
}

void addresses_put_bounds(struct writer *writer, const struct access *access) {
  struct region region = access->region;
  if (!region.variable) {
    writer_put(writer, "mov.b64 #y, -1;");
    writer_put(writer, "mov.u32 #i, %%total_smem_size;");
    if (!(access->how & HOW_SHARED_FROM_ZERO))
      writer_put(writer, "add.u32 #i, #i, %d;", SHARED_RESERVED_BYTES);
    return;
  }
  put_base(writer, region.variable, access->space, "y");
  if (region.offset) writer_put(writer, "add.s64 #y, #y, %" PRId64 ";", region.offset);
  if (unit_name(writer->unit, region.variable)->is_dynamic)
    writer_put(writer, "mov.u32 #i, %%dynamic_smem_size;");
  else
    writer_put(writer, "mov.u32 #i, %" PRIu64 ";", region.bytes);
}

// #i becomes the first offset at which the bytes no longer fit. The comparison is unsigned, so it also
// catches an address below the start.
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
