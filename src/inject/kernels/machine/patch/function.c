#include "inject/kernels/machine/patch/function.h"

#include "base/text.h"
#include "inject/kernels/machine/routines/callers.h"
#include "inject/kernels/machine/routines/calls.h"

#include <stdlib.h>

enum { UNNAMED_REGISTERS = 2 };   // the driver's count has two that code must not use
enum { STACK_TOP_OFFSET = 0x28 }; // in the driver's constant bank

// Checks keep things below the stack pointer, so a kernel must set it before any branch or access, as
// NVIDIA's compiler always does.
static bool sets_stack_pointer_first(const struct code *code, uint32_t first_access) {
  for (uint32_t index = 0; index < first_access; index++) {
    const struct instruction *instruction = &code->instructions[index];
    if (instruction->control != CONTROL_NEXT) return false;
    struct register_set writes = instruction_writes(instruction);
    if (!register_set_has(&writes, FILE_GENERAL, STACK_POINTER)) continue;
    struct constant_operand source;
    return instruction_constant(instruction, &source) && source.bank == 0 &&
           source.offset == STACK_TOP_OFFSET;
  }
  return false;
}

static bool sets_register_count(const struct code *code) {
  for (uint32_t index = 0; index < code->count; index++)
    if (code->instructions[index].mnemonic == OP_USETMAXREG) return true;
  return false;
}

// Uniform registers belong to the whole warp, whose other threads may be in any function that runs.
static unsigned find_summary_pair(const struct cubin_function *function, const struct code *code) {
  enum { PAIR = 60 }; // the compiler hands them out from the first on, and routines/poison.c has the last
  bool runs_alone = function->is_kernel && cubin_calls_only_what_never_returns(function);
  return runs_alone && !(register_set_uniforms(&code->used) >> PAIR & 3) ? PAIR : URZ;
}

static unsigned at_least_for_routines(unsigned registers) {
  return registers > ROUTINE_REGISTERS ? registers : ROUTINE_REGISTERS;
}

static void plan_registers(struct lender *lender, const struct cubin_function *function,
                           unsigned register_limit) {
  lender->has_varying_count = sets_register_count(lender->code);
  lender->own_end = at_least_for_routines(function->registers) - UNNAMED_REGISTERS;
  if (lender->has_varying_count || function->registers_with_callers < UNNAMED_REGISTERS ||
      register_limit <= function->registers_with_callers)
    return;
  lender->first_new = function->registers_with_callers - UNNAMED_REGISTERS;
  lender->new_end = register_limit - UNNAMED_REGISTERS;
}

// Emits the trampolines, and gives the registers that the function then needs.
static unsigned emit_checks(const struct patch_settings *settings, const struct check_target *target,
                            struct code *code, const site_list *sites, unsigned register_limit,
                            instruction_copies *copies) {
  struct scoreboard_plan scoreboards = scoreboards_plan(code);
  scoreboards_complete(&scoreboards, code);
  for (uint32_t index = 0; index < code->count; index++)
    emitter_replace(target->emitter, index, code->instructions[index].bits);

  struct liveness *liveness = liveness_analyse(code, target->function->is_kernel);
  struct lender lender = {
      .emitter = target->emitter,
      .code = code,
      .liveness = liveness,
      .scoreboards = &scoreboards,
      .source = settings->scratch_source,
  };
  plan_registers(&lender, target->function, register_limit);
  uint16_t *notes = instruction_notes(target->function);
  struct grouping grouping = grouping_make(code, notes, sites);
  *copies = trampolines_emit(&(struct trampoline_plan){target, code, notes, sites, &grouping, &lender});
  grouping_free(&grouping);
  free(notes);
  liveness_free(liveness);
  // Under setmaxnreg, the count is that at the launch, and a warp may have more later.
  if (lender.has_varying_count) return ROUTINE_REGISTERS;
  return at_least_for_routines(lender.highest_lent + 1 + UNNAMED_REGISTERS);
}

// It ends the target's calls.
static bool patch_sites(const struct patch_settings *settings, const struct check_target *target,
                        struct code *code, const site_list *sites, const call_list *calls,
                        unsigned register_limit, struct patched_function *patched, struct error *error) {
  patched->registers = emit_checks(settings, target, code, sites, register_limit, &patched->copies);
  callers_emit(target, code, calls, (uint32_t)sites->count, &patched->copies);
  patched->stack_bytes = routine_calls_end(target->calls);
  if (!patched->stack_bytes) patched->stack_bytes = PATCHER_STACK_BYTES;
  patched->text = emitter_finish(target->emitter, error);
  if (!patched->text.length) return false;
  LIST_EACH (site, *sites)
    *LIST_ADD(patched->sites) = (struct manifest_site){
        .bytes = site->checked.bytes,
        .how = site->checked.how,
        .code_offset = site->index * INSTRUCTION_BYTES,
    };
  LIST_EACH (call, *calls)
    *LIST_ADD(patched->sites) = (struct manifest_site){.code_offset = *call * INSTRUCTION_BYTES};
  return true;
}

static bool patch_code(const struct patch_settings *settings, struct check_target *target, struct code *code,
                       unsigned register_limit, struct patched_function *patched, struct error *error) {
  target->summary_pair = find_summary_pair(target->function, code);
  target->calls = routine_calls_begin(settings->routines, target, code, error);
  if (!target->calls) return false;
  site_list sites = sites_find(target, code, &patched->gaps);
  call_list calls = callers_find(target, code);
  uint32_t first_access = sites.count ? sites.items[0].index : code->count;
  bool is_done = true;
  if (!sites.count && !calls.count) {
    routine_calls_end(target->calls);
  } else if (target->function->is_kernel && !sets_stack_pointer_first(code, first_access)) {
    routine_calls_end(target->calls);
    is_done = error_set(error, "it does not set up a stack, which the checks need");
  } else {
    is_done = patch_sites(settings, target, code, &sites, &calls, register_limit, patched, error);
  }
  free(sites.items);
  free(calls.items);
  return is_done;
}

struct patched_function function_patch(const struct patch_settings *settings,
                                       const struct cubin_function *function, unsigned register_limit) {
  if (function->unpatchable) return (struct patched_function){.failure = text_copy(function->unpatchable)};
  struct patched_function patched = {.emitter = emitter_begin(settings->architecture, function->text)};
  struct check_target target = {
      .emitter = patched.emitter,
      .architecture = settings->architecture,
      .cubin = settings->cubin,
      .function = function,
      .state = settings->state,
      .lines = settings->lines,
  };
  struct code code;
  struct error error;
  if (!code_decode_function(settings->architecture, function, &code, &error) ||
      !patch_code(settings, &target, &code, register_limit, &patched, &error))
    patched.failure = text_copy(error.message);
  else
    patched.may_recurse = code_may_recurse(&code);
  code_free(&code);
  return patched;
}

void function_commit(struct patched_function *patched, const struct cubin_function *function,
                     struct cubin_rewrite *rewrite, struct manifest *manifest, struct cubin_lines *lines) {
  if (patched->text.length) {
    emitter_renumber_sites(patched->emitter, (uint32_t)manifest->sites.count);
    cubin_replace_text(rewrite, function, patched->text);
    LIST_EACH (copy, patched->copies) cubin_move_instruction(rewrite, function, copy->from, copy->to);
    cubin_raise_registers(rewrite, function, patched->registers);
    cubin_reserve_stack(rewrite, function, patched->stack_bytes);
  }
  uint32_t kernel = 0;
  if (function->is_kernel)
    kernel = manifest_add_text(manifest, (struct slice){function->name, strlen(function->name)});
  LIST_EACH (site, patched->sites) {
    site->kernel = kernel;
    site->location = cubin_location(lines, function, site->code_offset);
    *LIST_ADD(manifest->sites) = *site;
  }
  emitter_free(patched->emitter);
  free(patched->copies.items);
  free(patched->sites.items);
  *patched = (struct patched_function){
      .failure = patched->failure, .gaps = patched->gaps, .may_recurse = patched->may_recurse};
}
