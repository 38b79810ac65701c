#include "analyse/model/descriptions.h"

#include "analyse/model/conflicts.h"
#include "analyse/model/kernel_faults.h"
#include "analyse/model/process.h"
#include "analyse/model/singletons.h"
#include "analyse/model/summaries.h"
#include "analyse/model/summary_costs.h"
#include "analyse/symbols/names.h"
#include "base/invariant.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static bool learn_process(struct process *process, const struct process_description *described) {
  struct process_history *outcome = process->outcome;
  outcome->pid = described->pid;
  outcome->command = process_keep_text(process, described->command);
  outcome->host = process_keep_text(process, described->host);
  if (described->rank < described->rank_count && described->rank_count <= RANK_LIMIT)
    outcome->rank = (struct rank){(uint32_t)described->rank, (uint32_t)described->rank_count};

  uint64_t flags = described->flags;
  process->inherits = flags & PROCESS_INHERITS;
  outcome->sees_runtime_errors = flags & PROCESS_ALL_API_ERRORS;
  outcome->is_timed = flags & PROCESS_IS_TIMED;
  outcome->is_profiled = flags & PROCESS_IS_PROFILED;
  if (flags & PROCESS_CHECKS_KERNELS) {
    process->history->checks_kernels = true;
    process->order.checks_kernels = true;
  }
  if (flags & PROCESS_PRETENDS_DEVICE) process->history->pretends_device = true;
  return true;
}

static bool learn_source(struct process *process, const struct source_description *source) {
  sources_keep(process->history->sources, source->file, source->line, source->text);
  return true;
}

static bool learn_api(struct process *process, const struct api_description *api) {
  if (!api->number || api->number > UINT16_MAX) return false;
  struct call_kind *call =
      history_call(process->history, api->name, api->runtime, api->handle_type, api->provider);
  if (!call) return process_needs_later_version(process);
  while (process->calls.count <= api->number) (void)LIST_ADD(process->calls);
  process->calls.items[api->number].kind = call;
  return true;
}

// The modules that began in this range have been unloaded.
static void forget_modules(struct process *process, uint64_t start, uint64_t end) {
  for (;;) {
    struct rangemap_entry old = rangemap_at_or_above(&process->modules, start);
    if (!old.value || old.key >= end) return;
    free(rangemap_remove(&process->modules, old.key));
  }
}

static bool learn_module(struct process *process, const struct module_description *described) {
  forget_modules(process, described->start, described->end);
  struct module *module = code_module(&process->history->code, described->path, described->build_id);
  struct loaded_module *loaded = NEW(struct loaded_module);
  *loaded = (struct loaded_module){.end = described->end, .bias = described->load_bias, .module = module};
  free(rangemap_put(&process->modules, described->start, loaded));

  struct startup *startup = &process->outcome->startup;
  LIST_EACH (earlier, startup->modules)
    if (*earlier == module) return true;
  *LIST_ADD(startup->modules) = module;
  return true;
}

// The address of the call itself, since its return address may be on the next line.
static struct address *call_before(struct process *process, uint64_t return_address) {
  struct code *code = &process->history->code;
  uint64_t call = return_address - 1;
  const struct loaded_module *loaded = process_module_at(process, call);
  if (!loaded) return code_address(code, code_module(code, "", ""), call);
  return code_address(code, loaded->module, call - loaded->bias);
}

static bool learn_line(struct process *process, const struct line_description *stated) {
  call_before(process, stated->return_address)->stated_line = (uint32_t)stated->line;
  return true;
}

// A frame that has no line is the interpreter's own, and stacks leave it out.
static bool learn_script_frame(struct process *process, const struct script_frame_description *frame) {
  if (!frame->line || frame->line > UINT32_MAX) return true;
  const char *file = *frame->file ? frame->file : "<unknown>";
  struct address *address =
      code_script_address(&process->history->code, file, frame->function, (uint32_t)frame->line);
  rangemap_put(&process->script_frames, frame->number, address);
  return true;
}

static bool has_script_frame(struct number_list frames) {
  for (size_t i = 0; i < frames.count; i++)
    if (frames.items[i] & SCRIPT_FRAME_BIT) return true;
  return false;
}

// NULL for a frame that is left out. Where there are a script's frames, the interpreter's native ones say
// nothing, and change as it warms up.
static struct address *address_of_frame(struct process *process, uint64_t frame, bool has_script) {
  if (frame & SCRIPT_FRAME_BIT) return rangemap_get(&process->script_frames, frame);
  if (has_script) {
    const struct module *module = process_module_holding(process, frame - 1);
    if (module && module->is_interpreter) return NULL;
  }
  return call_before(process, frame);
}

static bool learn_stack(struct process *process, const struct stack_description *stack) {
  if (stack->frames.count > MERGED_STACK_MAX_DEPTH) return false;
  bool has_script = has_script_frame(stack->frames);
  struct address *addresses[MERGED_STACK_MAX_DEPTH];
  size_t depth = 0;
  for (size_t i = 0; i < stack->frames.count; i++) {
    struct address *address = address_of_frame(process, stack->frames.items[i], has_script);
    if (address) addresses[depth++] = address;
  }
  rangemap_put(&process->stacks, stack->number, code_stack(&process->history->code, addresses, depth));
  process->recent_stacks[stack->number % COUNT_OF(process->recent_stacks)].number = 0;
  return true;
}

static bool learn_symbol(struct process *process, const struct symbol_description *symbol) {
  struct code *code = &process->history->code;
  struct module *module = code_module(code, symbol->module_path, symbol->build_id);
  struct address *address = symbol->is_variable ? code_variable(code, module, symbol->offset, symbol->depth)
                                                : code_address(code, module, symbol->offset);
  if (symbol->index != address->frames.count) return true; // it has been given already

  // The kernel checker leaves names as the linker has them.
  bool is_mangled = text_starts_with(symbol->name, "_Z") || strstr(symbol->name, "$_omp_fn");
  char *readable = is_mangled ? names_readable(symbol->name) : NULL;
  code_add_frame(code, address, readable ? readable : symbol->name, symbol->file, (uint32_t)symbol->line,
                 (uint32_t)symbol->shape);
  free(readable);
  return true;
}

static bool learn_tail_call(struct process *process, const struct tail_call_description *jump) {
  struct code *code = &process->history->code;
  struct module *module = code_module(code, jump->module_path, jump->build_id);
  code_add_tail_call(code, code_address(code, module, jump->call_offset), jump->target, jump->jump_offset);
  return true;
}

static bool learn_name(struct process *process, const struct name_description *named) {
  const char *name = process_keep_text(process, named->name);
  if (*name && strcmp(name, "unknown") != 0) // LLVM's word for none
    rangemap_put(&process->names, named->number, (void *)name);
  else
    rangemap_remove(&process->names, named->number);
  return true;
}

static bool learn_gap(struct process *process, const struct gap_description *described) {
  if (described->reason == GAP_NONE) return false;
  if (described->reason >= GAP_REASON_LIMIT) return process_needs_later_version(process);
  struct gap gap = {.reason = (enum gap_reason)described->reason,
                    .code = (int)described->error,
                    .what = described->what,
                    .why = described->why,
                    .may_use_gpu = described->may_use_gpu};
  if (gap.reason == GAP_KERNEL)
    gap.launch =
        described->launch_stack ? process_stack(process, described->launch_stack) : process->latest_call_site;
  if (gap.reason == GAP_KERNEL || gap.reason == GAP_IN_KERNELS) process->outcome->has_kernel_gap = true;
  history_add_gap(process->history, gap);

  // This gap names a source file if it was found only after the mappings had been recorded, and their faults
  // are then none. A summary lists every process's gaps, so there it says nothing about this process.
  if (gap.reason == GAP_SHARED_MEMORY && *gap.what && !process->outcome->is_summary) {
    process->shares_memory = true;
    facts_withdraw(&process->outcome->facts, &handle_types[TYPE_OMP_MAPPING]);
  }
  return true;
}

static bool learn_end(struct process *process, const struct end_description *end) {
  if (end->ending >= ENDING_LIMIT) return false;
  struct process_history *outcome = process->outcome;
  outcome->ending = (enum ending)end->ending;
  outcome->code = (int)end->code;
  // A second end record only corrects the ending of an unfinished summary.
  if (!process->ended) {
    outcome->elapsed = end->elapsed;
    outcome->is_program = end->is_program;
  }
  process->ended = true;
  return true;
}

// Each type that the model uses, its member of `union any_description`, and the function that takes it in.
#define EACH_LEARNER(ROW)                                                                                    \
  ROW(PROCESS, process, learn_process)                                                                       \
  ROW(API, api, learn_api)                                                                                   \
  ROW(MODULE, module, learn_module)                                                                          \
  ROW(STACK, stack, learn_stack)                                                                             \
  ROW(SYMBOL, symbol, learn_symbol)                                                                          \
  ROW(GAP, gap, learn_gap)                                                                                   \
  ROW(END, end, learn_end)                                                                                   \
  ROW(NAME, name, learn_name)                                                                                \
  ROW(LINE, line, learn_line)                                                                                \
  ROW(TAIL_CALL, tail_call, learn_tail_call)                                                                 \
  ROW(SCRIPT_FRAME, script_frame, learn_script_frame)                                                        \
  ROW(SOURCE, source, learn_source)                                                                          \
  ROW(KERNEL_FAULT, kernel_fault, kernel_faults_learn)                                                       \
  ROW(STREAM, stream, order_learn_stream)                                                                    \
  ROW(ACCESS, access, order_learn_access)                                                                    \
  ROW(CONFLICT, conflict, conflicts_learn)                                                                   \
  ROW(TIMING, timing, costs_learn_timing)                                                                    \
  ROW(MOVEMENT, movement, movements_learn)                                                                   \
  ROW(HANDLE_IN_VARIABLE, variable_find, singletons_learn_find)                                              \
  ROW(SURROUNDINGS, surroundings, startup_learn_surroundings)                                                \
  ROW(LOOKUP, lookup, startup_learn_lookup)                                                                  \
  ROW(START, start, startup_learn_step)                                                                      \
  ROW(DRIVER, driver, startup_learn_driver)                                                                  \
  ROW(LIBRARY, library, startup_learn_library)                                                               \
  ROW(TOTALS, totals, summaries_learn_totals)                                                                \
  ROW(USE, use, summaries_learn_use)                                                                         \
  ROW(FACT, fact, summaries_learn_fact)                                                                      \
  ROW(VARIABLE, variable, summaries_learn_variable)                                                          \
  ROW(STARTUP_PROBLEM, problem, summaries_learn_problem)                                                     \
  ROW(REMARK, remark, summaries_learn_remark)                                                                \
  ROW(COUNT, count, summaries_learn_count)                                                                   \
  ROW(CALL_COUNT, call_count, summaries_learn_call_count)                                                    \
  ROW(MEMORY_USE, memory_use, summary_costs_learn_memory_use)                                                \
  ROW(HOLDER, holder, summary_costs_learn_holder)                                                            \
  ROW(COLUMN, column, summary_costs_learn_column)                                                            \
  ROW(COST, cost, summary_costs_learn_cost)                                                                  \
  ROW(WASTE, waste, summary_costs_learn_waste)

#define HAS_LEARNER(type, member, learn) [DESCRIBE_##type] = true,
static const bool has_learner[UINT8_MAX + 1] = {EACH_LEARNER(HAS_LEARNER)};

bool descriptions_can_learn(uint8_t type) { return has_learner[type]; }

#define CALL_LEARNER(type, member, learn)                                                                    \
  case DESCRIBE_##type: return learn(process, &description.member);

bool descriptions_learn(struct process *process, const struct record_head *record) {
  ASSERT(description_type_is_known(record->type));
  union any_description description;
  if (!description_decode(record, &description)) return false;
  switch (record->type) {
    EACH_LEARNER(CALL_LEARNER)
  default: return false;
  }
}
