// Decides which loads and stores are tested for the poison. It leaves out all that could give a false alarm.
#include "inject/kernels/ptx/poison.h"

#include "inject/kernels/ptx/calls.h"
#include "inject/kernels/ptx/effects.h"
#include "inject/kernels/ptx/payloads.h"
#include "inject/kernels/shadow/protocol.h"

#include <stdlib.h>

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

// Libraries that were written for speed may load what they will throw away.
static bool is_users_line(const struct unit *unit, uint32_t line_index) {
  static const char *const libraries[] = {"/cub/",     "/thrust/", "/include/cuda/",     "/cccl/",
                                          "/cutlass/", "/cute/",   "/cooperative_groups"};
  struct slice path = path_outside_intrinsics(&unit->lines, line_index);
  for (size_t i = 0; i < COUNT_OF(libraries); i++)
    if (slice_contains(path, libraries[i])) return false;
  return path.length > 0;
}

static bool can_be_tested(const struct analysis *analysis, const struct access *access) {
  const struct unit *unit = analysis->unit;
  const struct statement *statement = access->statement;
  if (!(access->how & HOW_SHARED) || (access->how & HOW_PARTLY)) return false;
  // A compiler may make a load from a fixed address before the test that guards it.
  bool is_fixed = analysis->values.fixed[access->base].variable != 0;
  if (!statement_is(statement, "atom") && (!statement_is(statement, "ld") || is_fixed)) return false;
  // Triton has one variable, whose use is the compiler's own.
  if (slice_is(unit_name(unit, access->region.variable)->text, "global_smem")) return false;
  return is_users_line(unit, statement->line) && payloads_loaded(unit, statement).count > 0;
}

// An atomic update computes with what it finds, whatever becomes of its result.
bool poison_plan_tests_element(const struct writer *writer, const struct statement *load,
                               struct element element) {
  if (!element.name) return false;
  return writer->poison.matters[element.name] ||
         (statement_is(load, "atom") && !slice_has(load->word, "exch"));
}

// Whether the access can be tested, and any of the values that it loads is sure to matter.
static bool is_worth_testing(struct writer *writer, const struct access *access) {
  if (!can_be_tested(writer->analysis, access)) return false;
  if (!writer->poison.matters)
    writer->poison.matters = effects_find_mattering(writer->analysis, writer->function);
  struct payload payload = payloads_loaded(writer->unit, access->statement);
  for (size_t i = 0; i < payload.count; i++)
    if (poison_plan_tests_element(writer, access->statement, payload.elements[i])) return true;
  return false;
}

bool poison_plan_tests_load(struct writer *writer, const struct access *access) {
  return writer->poison.tests_loads && is_worth_testing(writer, access);
}

// A kernel is poisoned only if every store that it could make to shared memory is tested.
static bool kernel_is_poisoned(struct writer *writer) {
  const struct analysis *analysis = writer->analysis;
  bool has_load = false;
  STATEMENT_EACH (statement, writer->unit, writer->function) {
    if (analysis->functions_hide_stores && calls_may_run_user_code(writer->unit, statement)) return false;
    struct accesses accesses = accesses_of(analysis, statement);
    if (!has_load && accesses.count) has_load = is_worth_testing(writer, &accesses.items[0]);
  }
  return has_load && !payloads_has_hidden_store(analysis, writer->function);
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
    poison->tests_loads = kernel_is_poisoned(writer);
    poison->tests_stores = poison->tests_loads;
  } else {
    poison->tests_stores = function_tests_stores(writer);
  }
  if (poison->tests_stores) writer_put(writer, ".reg .b32 #poison; .reg .b16 #half; .reg .pred #seen;");
}

static void forget_plan(struct writer *writer) {
  free(writer->poison.matters);
  writer->poison = (struct poison_state){0};
}

const struct pass poison_plan_pass = {.begin_function = plan, .end_function = forget_plan};
