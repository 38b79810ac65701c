#include "inject/kernels/ptx/callers.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/sites.h"
#include "inject/kernels/shadow/protocol.h"

// Whether the statement may stand between a call and the brace that closes its parameters' scope.
static bool belongs_to_call(const struct statement *statement) {
  if (statement_is(statement, "ld")) return slice_has(statement->word, "param param::func");
  if (statement->kind == STATEMENT_LABEL)
    return slice_contains(statement->word, "tmp"); // -G's, never a target
  return statement->kind == STATEMENT_LINE;
}

// No code of ours may come between a call and the loads of its results. So it follows the closing brace if
// there is one, or else the call itself. NULL if there is no such place.
static const struct statement *end_of_call(const struct writer *writer, const struct statement *call) {
  const struct statement *closing = unit_statement(writer->unit, writer->function->end - 1);
  const struct statement *next = call + 1;
  bool loads_results = false;
  for (; belongs_to_call(next); next++) loads_results |= next->kind == STATEMENT_INSTRUCTION;
  if (next != closing && next->kind == STATEMENT_BRACE && slice_is(next->word, "}")) return next;
  return loads_results ? NULL : call;
}

// The compiler's own routines, such as the slow path of a sine, have no faults of the program's.
static bool is_traced(const struct writer *writer, const struct statement *statement) {
  const struct unit *unit = writer->unit;
  if (!statement->line || !calls_may_run_user_code(unit, statement)) return false;
  const struct name *callee = calls_callee(unit, statement);
  if (callee && slice_starts_with(callee->text, "__internal_")) return false;
  if (callee && callee->function && writer->analysis->only_calls[callee->function - 1]) return false;
  return end_of_call(writer, statement) != NULL;
}

static void declare_registers(struct writer *writer) {
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    if (!is_traced(writer, statement)) continue;
    writer_put(writer, ".reg .b32 #traces;");
    return;
  }
}

// Until the host has filled in the state, there is no counter and the register stays 0.
static void put_count(struct writer *writer, const char *target) {
  writer_put(writer, "ld.const.u64 #y, [%s + %d];", writer->state_name, STATE_WORK);
  writer_put(writer, "setp.ne.u64 #p, #y, 0; mov.b32 #%s, 0;", target);
  writer_put(writer, "@#p ld.global.u32 #%s, [#y + %d];", target, WORK_TRACE_COUNT);
}

static void put_before_call(struct writer *writer, const struct statement *statement) {
  if (is_traced(writer, statement)) put_count(writer, "traces");
}

static void put_after_call(struct writer *writer, const struct statement *statement) {
  const struct statement *call = statement;
  if (statement->kind == STATEMENT_BRACE) {
    call = statement - 1;
    while (belongs_to_call(call)) call--;
  }
  if (!is_traced(writer, call) || end_of_call(writer, call) != statement) return;
  uint32_t site = sites_add(writer, call, (struct manifest_site){0});
  put_count(writer, "i");
  writer_put(writer, "setp.ne.u32 #p, #i, #traces;");
  writer_put(writer, "@#p call __gputally_note_caller, (%u, #traces);", site);
}

const struct pass callers_pass = {
    .begin_function = declare_registers,
    .before_statement = put_before_call,
    .after_statement = put_after_call,
};
