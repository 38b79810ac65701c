#include "inject/kernels/ptx/matrix_checks.h"

#include "base/invariant.h"
#include "inject/kernels/ptx/access_checks.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/deferred.h"
#include "inject/kernels/ptx/matrices.h"
#include "inject/kernels/ptx/quick_checks.h"
#include "inject/kernels/ptx/sites.h"

// Sets #x and #low to the address of this lane's row, and #k to the lane's number.
static void put_row_address(struct writer *writer, const struct access *access, const struct matrix *matrix) {
  addresses_put(writer, access, access->address->number);
  writer_put(writer, "mov.u32 #k, %%laneid;");
  if (matrix->lanes_give_rows) return;
  if (matrix->stride) {
    writer_put(writer, "mul.lo.u32 #i, #k, %u;", matrix->element_bits);
    writer_put(writer, "mul.wide.s32 #y, #i, %.*s;", SLICE_FORMAT(matrix->stride->text));
    writer_put(writer, "shr.s64 #y, #y, 3;");
  } else {
    writer_put(writer, "mul.wide.u32 #y, #k, %u;", matrix->row_bytes);
  }
  writer_put(writer, "add.s64 #x, #x, #y;");
  writer_put(writer, "cvt.u32.u64 #low, #x;");
}

// Sets #bad, in every lane, to whether any row may be faulty.
static void put_quick_test(struct writer *writer, const struct access *access, const struct matrix *matrix) {
  writer_put(writer, "and.b32 #i, #low, %u;", matrix->alignment - 1);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  quick_checks_put_range_test(writer, access, matrix->row_bytes, "p");
  writer_put(writer, "setp.lt.and.u32 #p, #k, %u, #p;", matrix->rows);
  writer_put(writer, "vote.sync.any.pred #bad, #p, -1;");
}

// Sets #bad to whether the instruction is to be left out.
static void put_call(struct writer *writer, const struct access *access, const struct matrix *matrix) {
  uint32_t site = sites_add(writer, access->statement, sites_describe(writer, access));
  uint32_t how = access_checks_put_target(writer, access);
  writer_put(writer, "setp.lt.u32 #p, #k, %u;", matrix->rows);
  writer_put(writer, "selp.u32 #k, %u, 0, #p;", matrix->row_bytes);
  writer_put(writer, " call (#i), __gputally_check_row, (%u, %u, #k, #x, #y, #z);", site, how);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  writer_put(writer, "vote.sync.any.pred #bad, #p, -1;");
}

static void put_zeros(struct writer *writer, const struct statement *statement) {
  struct references results = unit_results(writer->unit, statement);
  for (size_t i = 0; i < results.count; i++) {
    const struct name *result = unit_name(writer->unit, results.items[i]);
    bool is_scalar = result->bits == 32 || (result->bits == 64 && slice_has(statement->word, "f64"));
    if (is_scalar) writer_put(writer, "mov.b%u %.*s, 0;", result->bits, SLICE_FORMAT(result->text));
  }
}

void matrix_checks_write(struct writer *writer, const struct access *access) {
  if (deferred_takes(writer, access)) {
    deferred_write_matrix(writer, access);
    return;
  }
  const struct statement *statement = access->statement;
  struct matrix matrix;
  bool is_known = matrices_decode(writer->unit, statement, &matrix);
  ASSERT(is_known);
  uint32_t label = writer_new_label(writer);
  if (statement->guard) {
    writer_put(writer, "mov.pred #p, %.*s;", SLICE_FORMAT(statement->guard_text));
    writer_put(writer, "@!#p bra $gt_passed%u;", label);
  }
  put_row_address(writer, access, &matrix);
  put_quick_test(writer, access, &matrix);
  writer_put(writer, "@!#bad bra.uni $gt_made%u;", label);
  put_call(writer, access, &matrix);
  writer_put(writer, "@!#bad bra.uni $gt_made%u;", label);
  put_zeros(writer, statement);
  writer_put(writer, "bra.uni $gt_passed%u;", label);
  writer_put(writer, "$gt_made%u:", label);
  writer_copy(writer, statement);
  writer_put(writer, "$gt_passed%u:", label);
}
