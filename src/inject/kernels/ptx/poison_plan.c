// Decides which loads and stores are tested for the poison. It leaves out all that could give a false alarm.
#include "inject/kernels/ptx/poison.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/ptx/tag_plan.h"
#include "inject/kernels/shadow/library_code.h"
#include "inject/kernels/shadow/protocol.h"

// The path of a line's file. An intrinsic's line counts as that of its caller.
static struct slice path_outside_intrinsics(const struct lines *lines, uint32_t line_index) {
  struct slice path = {0};
  while (line_index) {
    const struct line *line = &lines->all.items[line_index];
    path = lines_path(lines, line);
    if (!slice_contains(path, "_functions.h") && !slice_contains(path, "_intrinsics.h")) break;
    line_index = line->inlined_at;
  }
  return path;
}

// Without lines, only a library's own kernels can be told, by their namespace.
static bool is_named_by_library(struct slice kernel) {
  static const char *const prefixes[] = {"_ZN3cub", "_ZN6thrust", "_ZN4cuda", "_ZN7cutlass", "_ZN4cute"};
  for (size_t i = 0; i < COUNT_OF(prefixes); i++)
    if (slice_starts_with(kernel, prefixes[i])) return true;
  return false;
}

static bool is_users_code(const struct writer *writer, const struct statement *statement) {
  struct slice path = path_outside_intrinsics(&writer->unit->lines, statement->line);
  return path.length ? !is_library_header(path) : !is_named_by_library(writer->function->name);
}

bool poison_plan_can_test(const struct writer *writer, const struct access *access) {
  const struct unit *unit = writer->unit;
  const struct statement *statement = access->statement;
  if (!(access->how & HOW_SHARED) || (access->how & HOW_PARTLY) || !statement_is(statement, "ld atom"))
    return false;
  // Triton has one variable, whose use is the compiler's own.
  if (slice_is(unit_name(unit, access->region.variable)->text, "global_smem")) return false;
  return is_users_code(writer, statement) && payloads_loaded(unit, statement).count > 0;
}

bool poison_plan_is_possible(const struct writer *writer) {
  const struct analysis *analysis = writer->analysis;
  if (!writer->function->is_kernel || analysis->is_offload) return false;
  STATEMENT_EACH (statement, writer->unit, writer->function)
    if (analysis->functions_hide_stores && calls_may_run_user_code(writer->unit, statement)) return false;
  return !payloads_has_hidden_store(analysis, writer->function);
}

// An atomic update computes with what it finds, whatever becomes of its result.
enum poison_test poison_plan_test(const struct writer *writer, const struct access *access,
                                  struct element element) {
  const struct statement *load = access->statement;
  if (!element.name || !poison_plan_can_test(writer, access)) return POISON_IGNORED;
  if (statement_is(load, "atom") && !slice_has(load->word, "exch")) return POISON_SURE;
  if (effects_is_sure_to_matter(writer->analysis, element.name)) return POISON_SURE;
  if (tag_plan_follows_poison(writer, access, element)) return POISON_FOLLOWED;
  if (effects_is_sure_to_spread(writer->analysis, element.name)) return POISON_UNSURE;
  return POISON_IGNORED;
}

static bool has_tested_load(const struct writer *writer) {
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    struct accesses accesses = accesses_of(writer->analysis, statement);
    if (!accesses.count || !poison_plan_can_test(writer, &accesses.items[0])) continue;
    struct payload payload = payloads_loaded(writer->unit, statement);
    for (size_t i = 0; i < payload.count; i++)
      if (poison_plan_test(writer, &accesses.items[0], payload.elements[i]) != POISON_IGNORED) return true;
  }
  return false;
}

// A function tests its stores for the sake of the kernels that call it, unless none of those can be poisoned.
static bool function_tests_stores(const struct writer *writer) {
  if (writer->analysis->functions_hide_stores) return false;
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    struct accesses accesses = accesses_of(writer->analysis, statement);
    if (accesses.count && payloads_may_store_to_shared(writer->unit, &accesses.items[0])) return true;
  }
  return false;
}

// #poison is what the thread knows of the poison (protocol.h), and #seen whether the latest loads found it.
static void plan(struct writer *writer) {
  struct poison_state *poison = &writer->poison;
  if (writer->analysis->is_offload) return;
  if (writer->function->is_kernel) {
    poison->tests_loads = poison_plan_is_possible(writer) && has_tested_load(writer);
    poison->tests_stores = poison->tests_loads;
  } else {
    poison->tests_stores = function_tests_stores(writer);
  }
  if (poison->tests_stores) writer_put(writer, ".reg .b32 #poison; .reg .b16 #half; .reg .pred #seen;");
}

static void forget_plan(struct writer *writer) { writer->poison = (struct poison_state){0}; }

const struct pass poison_plan_pass = {.begin_function = plan, .end_function = forget_plan};
