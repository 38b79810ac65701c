#include "inject/kernels/ptx/heap_calls.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

// The nearest instruction after this one, or with a `step` of -1 before it, in the same straight code. NULL
// if there is none.
static const struct statement *neighbour(const struct statement *statement, int step) {
  if (!statement || statement->kind != STATEMENT_INSTRUCTION) return NULL;
  for (statement += step; statement->kind != STATEMENT_INSTRUCTION; statement += step)
    if (statement->kind == STATEMENT_BRACE || statement->kind == STATEMENT_LABEL) return NULL;
  return statement;
}

static bool moves_parameter(const struct statement *statement, const char *opcode) {
  return statement && statement_is(statement, opcode) && slice_has(statement->word, "param") &&
         slice_has(statement->word, "b64 u64") && !statement->guard;
}

static bool names(const struct writer *writer, const struct statement *call, const char *functions) {
  if (!call || !calls_is_external(writer->unit, call)) return false;
  return slice_is_among(calls_callee(writer->unit, call)->text, functions);
}

// Whether it calls one of the functions in the way that compilers write, with its argument stored just
// before. An offload runtime builds its own stacks and allocator on the heap, so its calls are left alone.
static bool is_followed(const struct writer *writer, const struct statement *call, const char *functions) {
  if (!names(writer, call, functions) || call->guard || writer->analysis->is_offload) return false;
  if (!moves_parameter(neighbour(call, -1), "st")) return false;
  const struct statement *next = neighbour(call, 1);
  return names(writer, call, "free") || !next || moves_parameter(next, "ld");
}

// Whether the statement may give out or take back memory of the heap without our knowing which.
static bool uses_heap_unseen(const struct writer *writer, const struct statement *statement) {
  if (!statement_is(statement, "call mov") || is_followed(writer, statement, "malloc free")) return false;
  struct references sources = unit_sources(writer->unit, statement);
  for (size_t i = 0; i < sources.count; i++) {
    const struct name *name = unit_name(writer->unit, sources.items[i]);
    if (name->space != SPACE_CODE || name->function) continue;
    if (slice_is_among(name->text, "malloc free cudaMalloc cudaFree __cudaCDP2Malloc __cudaCDP2Free "
                                   "__nv_aligned_device_malloc __nv_aligned_device_malloc_impl"))
      return true;
  }
  return false;
}

static bool is_argument_of(const struct writer *writer, const struct statement *store, const char *function) {
  return moves_parameter(store, "st") && is_followed(writer, neighbour(store, 1), function);
}

static void declare_register(struct writer *writer) {
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    if (!is_followed(writer, statement, "malloc free")) continue;
    writer_put(writer, ".reg .b64 #heap;");
    return;
  }
}

// The host learns from the sites which kernels use the heap, so malloc has one although it reports nothing.
static void put_before(struct writer *writer, const struct statement *statement) {
  if (uses_heap_unseen(writer, statement))
    sites_add(writer, statement, (struct manifest_site){.how = HOW_HEAP_UNSEEN});
  if (!is_argument_of(writer, statement, "malloc free")) return;
  uint32_t site = sites_add(writer, neighbour(statement, 1), (struct manifest_site){.how = HOW_HEAP_CALL});
  writer_put(writer, "mov.b64 #heap, %.*s;", SLICE_FORMAT(unit_operand(writer->unit, statement, 1)->text));
  if (is_argument_of(writer, statement, "free"))
    writer_put(writer, "call (#use), __gputally_heap_freeing, (%u, #heap);", site);
}

static void put_after(struct writer *writer, const struct statement *statement) {
  if (!moves_parameter(statement, "ld") || !is_followed(writer, neighbour(statement, -1), "malloc")) return;
  struct slice result = unit_operand(writer->unit, statement, 0)->text;
  writer_put(writer, "call __gputally_heap_allocated, (%.*s, #heap);", SLICE_FORMAT(result));
}

const struct pass heap_calls_pass = {
    .begin_function = declare_register,
    .before_statement = put_before,
    .after_statement = put_after,
};

void heap_calls_copy(struct writer *writer, const struct statement *statement) {
  if (is_argument_of(writer, statement, "free"))
    writer_copy_with(writer, statement, unit_operand(writer->unit, statement, 1)->text, "%gt_use");
  else
    writer_copy(writer, statement);
}
