#include "inject/kernels/ptx/spreading.h"

#include "inject/kernels/ptx/barrier_checks.h"
#include "inject/kernels/ptx/calls.h"

// In global memory, thread blocks share this many flags. They fill one line of the cache, and are never
// cleared.
enum { FLAG_COUNT = 128 };

// All threads of the block come to the same one of these, so it can be changed by itself.
static bool is_plain_barrier(const struct writer *writer, const struct statement *statement) {
  const struct ptx_operand *number = unit_operand(writer->unit, statement, 0);
  return statement->kind == STATEMENT_INSTRUCTION && slice_is(statement->word, "bar.sync") &&
         !statement->guard && statement->operand_count == 1 && operand_is_number(number) &&
         number->number == 0 && !barrier_checks_apply(writer->analysis, statement);
}

static bool meets_only_at_plain_barriers(const struct writer *writer) {
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    if (statement->kind != STATEMENT_INSTRUCTION || is_plain_barrier(writer, statement)) continue;
    if (statement_is(statement, "bar barrier membar fence") ||
        calls_may_run_user_code(writer->unit, statement))
      return false;
    if (slice_has(statement->word, "volatile acquire release") && !slice_has(statement->word, "global"))
      return false;
  }
  return true;
}

static void declare(struct writer *writer) {
  if (!writer->tags.spreads_in_shared) return;
  writer->tags.flag_is_in_barriers = meets_only_at_plain_barriers(writer);
  writer_put(writer, ".reg .pred #spreading;");
  if (!writer->tags.flag_is_in_barriers)
    writer_put(writer, ".global .align %d .b8 $gt_spreading[%d];", FLAG_COUNT, FLAG_COUNT);
}

static void put_first_value(struct writer *writer, const struct statement *first) {
  (void)first;
  if (writer->tags.flag_is_in_barriers) writer_put(writer, "mov.pred #spreading, 0;");
}

// A flag in global memory stays set, so the stores of a later launch remove the tags of an earlier one. One
// in the barriers does not, so those tags must be made out of date.
static void put_end(struct writer *writer, const struct statement *leaving) {
  if (!writer->tags.flag_is_in_barriers) return;
  writer_put(writer, "mov.pred #p, #spreading;");
  writer_put_guard(writer, leaving, "p");
  writer_put(writer, "@#p call __gputally_end_tags;");
}

const struct pass spreading_pass = {
    .begin_function = declare, .before_code = put_first_value, .before_exit = put_end};

// Sets #y to the address of the thread block's flag.
static void put_address(struct writer *writer) {
  writer_put(writer, "mov.u32 #i, %%ctaid.x; and.b32 #i, #i, %d;", FLAG_COUNT - 1);
  writer_put(writer, "mov.u64 #y, $gt_spreading; mad.wide.u32 #y, #i, 1, #y;");
}

// The flag is set by a thread of the same block, so a load from the processor's own cache sees it.
void spreading_put_test(struct writer *writer) {
  if (writer->tags.flag_is_in_barriers) return;
  put_address(writer);
  writer_put(writer, "ld.global.u8 #i, [#y]; setp.ne.u32 #spreading, #i, 0;");
}

void spreading_put_start(struct writer *writer) {
  if (writer->tags.flag_is_in_barriers) {
    writer_put(writer, "or.pred #spreading, #spreading, #p;");
    return;
  }
  put_address(writer);
  writer_put(writer, "@#p st.global.u8 [#y], 1;");
}

// A barrier that straight code without stores leads to from another has nothing new to pass on.
bool spreading_replaces(const struct writer *writer, const struct statement *statement) {
  if (!writer->tags.flag_is_in_barriers || !is_plain_barrier(writer, statement)) return false;
  const struct statement *header = unit_statement(writer->unit, writer->function->header);
  for (const struct statement *earlier = statement - 1; earlier > header; earlier--) {
    if (is_plain_barrier(writer, earlier)) break;
    if (earlier->kind == STATEMENT_LABEL || statement_is(earlier, "st")) return true;
  }
  return false;
}

void spreading_write_barrier(struct writer *writer) {
  writer_put(writer, "bar.red.or.pred #spreading, 0, #spreading;");
}
