#include "inject/kernels/ptx/deferred.h"

#include "base/invariant.h"
#include "format/kernel_fault.h"
#include "inject/kernels/ptx/addresses.h"
#include "inject/kernels/ptx/matrices.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

#include <inttypes.h>

enum { MOST_ACCESSES_CHECKED_AT_ONCE = 48 }; // a function with more has its checks deferred
enum { LANES_OF_A_WARP = 32 };

// How many bytes there are from a lane's address to the end of the rows that it stands for; 0 if only the
// running kernel can tell, or if some of them would be misaligned.
static int64_t span_of_matrix(const struct writer *writer, const struct matrix *matrix) {
  enum { MOST_STRIDE = 1 << 20 };
  if (matrix->lanes_give_rows) return matrix->row_bytes;
  if (!matrix->stride) return (int64_t)matrix->rows * matrix->row_bytes;
  const struct ptx_operand *stride = values_source(writer->analysis, matrix->stride);
  if (!operand_is_number(stride) || stride->number < 0 || stride->number > MOST_STRIDE) return 0;
  int64_t stride_bytes = stride->number * matrix->element_bits / 8;
  if (stride_bytes % matrix->alignment) return 0;
  return (matrix->rows - 1) * stride_bytes + matrix->row_bytes;
}

static bool is_eligible(const struct writer *writer, const struct access *access) {
  if (access->space != SPACE_SHARED || !access->base || access->is_proven || access->is_in_cluster)
    return false;
  if (access->shape != SHAPE_MATRIX) return statement_is(access->statement, "ld st atom red");
  if (access->statement->guard) return false; // lanes that it leaves out must not be waited for in a vote
  struct matrix matrix;
  return matrices_decode(writer->unit, access->statement, &matrix) && span_of_matrix(writer, &matrix) > 0;
}

bool deferred_applies(const struct writer *writer) {
  size_t count = 0;
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    struct accesses accesses = accesses_of(writer->analysis, statement);
    if (accesses.count && is_eligible(writer, &accesses.items[0])) count++;
  }
  return count > MOST_ACCESSES_CHECKED_AT_ONCE;
}

static bool has_matrices(const struct writer *writer) {
  STATEMENT_EACH (statement, writer->unit, writer->function)
    if (matrices_is_access(statement)) return true;
  return false;
}

// #faulty is 1 plus the site of the latest fault, and #offset is where that was. For check N of a batch,
// #insideN is whether it passed, and #baseN is the base that its loads may use.
static void begin_function(struct writer *writer) {
  writer->defers_checks = deferred_applies(writer);
  if (writer->defers_checks)
    writer_put(writer, ".reg .b32 #faulty, #offset, #base<%d>; .reg .pred #inside<%d>;", MOST_CHECKS,
               MOST_CHECKS);
  if (writer->defers_checks && has_matrices(writer))
    writer_put(writer, ".reg .b32 #tile<%zu>;", writer->function->end - writer->function->header);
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
  return writer->defers_checks && is_eligible(writer, access);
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

// Only the warp's first `lanes` make the access.
static void put_test(struct writer *writer, const struct access *access, struct span span, size_t index,
                     uint32_t lanes) {
  struct manifest_site description = sites_describe(writer, access);
  description.span = (uint32_t)span.bytes;
  description.extent = (uint32_t)access->region.bytes;
  uint32_t site = sites_add(writer, access->statement, description);

  addresses_put(writer, access, span.first);
  addresses_put_misalignment(writer, access, span.first);
  writer_put(writer, "setp.ne.u32 #p, #i, 0;");
  addresses_put_bounds_test(writer, access, span.bytes, "p"); // which leaves the offset in #j
  if (lanes < LANES_OF_A_WARP)
    writer_put(writer, "mov.u32 #k, %%laneid; setp.lt.and.u32 #p, #k, %u, #p;", lanes);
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
  if (&batch.checks[index] == check)
    put_test(writer, access, span_covered_by(writer, batch, index), index, LANES_OF_A_WARP);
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

// Whether an earlier statement loads the same matrix from the same address.
static bool is_same_load(const struct writer *writer, const struct statement *earlier,
                         const struct access *load) {
  struct accesses accesses = accesses_of(writer->analysis, earlier);
  if (!accesses.count || accesses.items[0].base != load->base || earlier->guard) return false;
  struct slice stride = unit_operand(writer->unit, load->statement, 2)->text;
  return slice_equals(earlier->word, load->statement->word) &&
         slice_equals(accesses.items[0].address->text, load->address->text) &&
         slice_equals(unit_operand(writer->unit, earlier, 2)->text, stride) &&
         keeps_base(writer, &accesses.items[0], load);
}

// An unrolled product loads the same tiles over and over, and a test for each load would take the assembler
// minutes. This gives the first of the same loads that every way to this one passes, which may be itself.
static const struct statement *first_same_load(const struct writer *writer, const struct access *load) {
  const struct statement *header = unit_statement(writer->unit, writer->function->header);
  const struct statement *first = load->statement;
  for (const struct statement *at = first - 1; at > header && at->kind != STATEMENT_LABEL; at--)
    if (is_same_load(writer, at, load)) first = at;
  return first;
}

// #tileN is the base for the load at the function's statement N, and for its repeats.
static void write_matrix_load(struct writer *writer, const struct access *load, struct span span,
                              uint32_t lanes) {
  const struct statement *first = first_same_load(writer, load);
  size_t number = unit_index_of(writer->unit, first) - writer->function->header;
  if (first == load->statement) {
    put_test(writer, load, span, 0, lanes);
    writer_put(writer, "mov.b32 #tile%zu, #base0;", number);
  }
  char address[64];
  snprintf(address, sizeof address, "[%%gt_tile%zu + %d]", number, (int32_t)load->address->number);
  writer_copy_with(writer, load->statement, load->address->text, address);
}

// With wmma all the lanes have one address, so they agree on the test. With stmatrix they must vote.
void deferred_write_matrix(struct writer *writer, const struct access *access) {
  struct matrix matrix;
  bool is_known = matrices_decode(writer->unit, access->statement, &matrix);
  ASSERT(is_known);
  struct span span = {access->address->number, span_of_matrix(writer, &matrix)};
  uint32_t lanes = matrix.lanes_give_rows ? matrix.rows : LANES_OF_A_WARP;
  if (!matrix.is_store) {
    write_matrix_load(writer, access, span, lanes);
    return;
  }
  put_test(writer, access, span, 0, lanes);
  if (matrix.lanes_give_rows)
    writer_put(writer, "vote.sync.all.pred #p, #inside0, -1;");
  else
    writer_put(writer, "mov.pred #p, #inside0;");
  struct statement rest = writer_put_condition(writer, access->statement, "p");
  writer_copy(writer, &rest);
}
