#include "analyse/model/descriptions.h"

#include "base/text.h"

#include "analyse/model/kernel_faults.h"
#include "analyse/model/process.h"
#include "analyse/model/singletons.h"
#include "analyse/model/summaries.h"
#include "analyse/model/summary_costs.h"
#include "analyse/symbols/names.h"
#include "format/startup.h"
#include "format/variable_find.h"

#include <stdlib.h>
#include <string.h>

static bool learn_process(struct process *process, const struct description *description) {
  process->outcome->pid = description->numbers[0];
  process->inherits = description->numbers[2] & PROCESS_INHERITS;
  process->outcome->sees_runtime_errors = description->numbers[2] & PROCESS_ALL_API_ERRORS;
  process->history->checks_kernels |= description->numbers[2] & PROCESS_CHECKS_KERNELS;
  process->outcome->command = table_text(&process->history->code.texts, description->strings[0]);
  process->history->pretends_device |= description->numbers[2] & PROCESS_PRETENDS_DEVICE;
  process->outcome->host = table_text(&process->history->code.texts, description->strings[1]);
  process->outcome->is_timed = description->numbers[2] & PROCESS_IS_TIMED;
  process->outcome->is_profiled = description->numbers[2] & PROCESS_IS_PROFILED;
  const uint64_t *rank = description->numbers + 3;
  if (description->number_count >= 5 && rank[0] < rank[1] && rank[1] <= RANK_LIMIT)
    process->outcome->rank = (struct rank){(uint32_t)rank[0], (uint32_t)rank[1]};
  return true;
}

static bool learn_source(struct process *process, const struct description *description) {
  sources_keep(process->history->sources, description->strings[0], description->numbers[0],
               description->strings[1]);
  return true;
}

static bool learn_api(struct process *process, const struct description *description) {
  const char *const *strings = description->strings;
  uint64_t id = description->numbers[0];
  if (!id || id > UINT16_MAX) return false;
  while (process->calls.count <= id) (void)LIST_ADD(process->calls);
  process->calls.items[id].kind =
      history_call(process->history, strings[0], strings[1], strings[2], strings[3]);
  return process->calls.items[id].kind;
}

static bool learn_module(struct process *process, const struct description *description) {
  uint64_t start = description->numbers[0], end = description->numbers[1];
  for (struct rangemap_entry old;
       (old = rangemap_at_or_above(&process->modules, start)).value && old.key < end;)
    free(rangemap_remove(&process->modules, old.key));
  struct loaded_module *loaded = NEW(struct loaded_module);
  *loaded = (struct loaded_module){
      end, description->numbers[2],
      code_module(&process->history->code, description->strings[0], description->strings[1])};
  free(rangemap_put(&process->modules, start, loaded));
  LIST_EACH (earlier, process->outcome->startup.modules)
    if (*earlier == loaded->module) return true;
  *LIST_ADD(process->outcome->startup.modules) = loaded->module;
  return true;
}

static struct address *call_before(struct process *process, uint64_t return_address) {
  struct code *code = &process->history->code;
  uint64_t call = return_address - 1; // the return address may be on the next line
  const struct loaded_module *loaded = process_module_at(process, call);
  return loaded ? code_address(code, loaded->module, call - loaded->bias)
                : code_address(code, code_module(code, "", ""), call);
}

static bool learn_line(struct process *process, const struct description *description) {
  call_before(process, description->numbers[0])->stated_line = (uint32_t)description->numbers[1];
  return true;
}

// A line of 0 is that of a frame that the interpreter added for itself.
static bool learn_script_frame(struct process *process, const struct description *description) {
  uint64_t id = description->numbers[0], line = description->numbers[1];
  const char *file = *description->strings[0] ? description->strings[0] : "<unknown>";
  if (line && line <= UINT32_MAX)
    rangemap_put(&process->script_frames, id,
                 code_script_address(&process->history->code, file, description->strings[1], (uint32_t)line));
  return true;
}

// Where there are a script's frames, the interpreter's own say nothing, and change as it warms up.
static bool learn_stack(struct process *process, const struct description *description) {
  struct code *code = &process->history->code;
  struct address *addresses[MERGED_STACK_MAX_DEPTH];
  const uint64_t *frames = description->numbers + 1;
  size_t given = description->number_count - 1, depth = 0;
  uint64_t id = description->numbers[0];
  if (given > MERGED_STACK_MAX_DEPTH) return false;
  bool has_script = false;
  for (size_t i = 0; i < given; i++) has_script |= (frames[i] & SCRIPT_FRAME_BIT) != 0;
  for (size_t i = 0; i < given; i++) {
    const struct loaded_module *loaded = has_script ? process_module_at(process, frames[i] - 1) : NULL;
    struct address *address = frames[i] & SCRIPT_FRAME_BIT ? rangemap_get(&process->script_frames, frames[i])
                              : loaded && loaded->module->is_interpreter ? NULL
                                                                         : call_before(process, frames[i]);
    if (address) addresses[depth++] = address;
  }
  rangemap_put(&process->stacks, id, code_stack(code, addresses, depth));
  process->recent_stacks[id % COUNT_OF(process->recent_stacks)].id = 0;
  return true;
}

static bool learn_symbol(struct process *process, const struct description *description) {
  struct code *code = &process->history->code;
  const char *const *strings = description->strings;
  const uint64_t *numbers = description->numbers;
  struct module *module = code_module(code, strings[0], strings[1]);
  bool is_variable = description->number_count > 4;
  struct address *address = is_variable ? code_variable(code, module, numbers[0], numbers[4])
                                        : code_address(code, module, numbers[0]);
  if (numbers[1] != address->frames.count) return true; // it has been given already
  // The kernel checker leaves names as the linker has them.
  char *readable =
      !strncmp(strings[2], "_Z", 2) || strstr(strings[2], "$_omp_fn") ? names_readable(strings[2]) : NULL;
  code_add_frame(code, address, readable ? readable : strings[2], strings[3], (uint32_t)numbers[2],
                 (uint32_t)numbers[3]);
  free(readable);
  return true;
}

static bool learn_tail_call(struct process *process, const struct description *description) {
  struct code *code = &process->history->code;
  struct module *module = code_module(code, description->strings[0], description->strings[1]);
  code_add_tail_call(code, code_address(code, module, description->numbers[0]), description->strings[2],
                     description->numbers[1]);
  return true;
}

static bool learn_name(struct process *process, const struct description *description) {
  const char *name = table_text(&process->history->code.texts, description->strings[0]);
  if (*name && strcmp(name, "unknown") != 0) // LLVM's word for none
    rangemap_put(&process->names, description->numbers[0], (void *)name);
  else
    rangemap_remove(&process->names, description->numbers[0]);
  return true;
}

// Version 0.1 did not look inside what it could not follow, and the file may be gone or changed by now. The
// system's own static and setuid tools, such as ldconfig and sudo, have no GPU code. Anything else may.
static bool unexamined_may_use_gpu(const struct gap *gap) {
  static const char *const system_folders[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"};
  switch (gap->reason) {
  case GAP_STATIC_PROGRAM:
  case GAP_PRIVILEGED_PROGRAM:
    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
      if (text_starts_with(gap->what, system_folders[i])) return false;
    return true;
  case GAP_SCRUBBED_ENVIRONMENT:
    return strcmp(text_file_name(gap->what), "ldconfig") != 0; // Python runs it so
  case GAP_OUT_OF_REACH:
  case GAP_INNER_RUN:
  case GAP_PRIVATE_BINDING:
  case GAP_TOO_MANY: return true;
  default: return false;
  }
}

// A summary names the stack, and one of the first release has none. Otherwise its place has just been
// recorded.
static const struct stack *launch_of_kernel_gap(const struct process *process,
                                                const struct description *description) {
  if (description->number_count > 3) return rangemap_get(&process->stacks, description->numbers[3]);
  return process->latest_place;
}

static bool learn_gap(struct process *process, const struct description *description) {
  uint64_t reason = description->numbers[0];
  if (!reason || reason >= GAP_REASON_LIMIT) return false;
  struct gap gap = {.reason = (enum gap_reason)reason,
                    .code = (int)description->numbers[1],
                    .what = description->strings[0],
                    .why = description->strings[1]};
  gap.may_use_gpu = description->number_count > 2 ? description->numbers[2] : unexamined_may_use_gpu(&gap);
  if (reason == GAP_KERNEL) gap.launch = launch_of_kernel_gap(process, description);
  process->outcome->has_kernel_gap |= reason == GAP_KERNEL || reason == GAP_IN_KERNELS;
  history_add_gap(process->history, gap);
  // It names a source file if it was found after the mappings were recorded. A summary lists every process's
  // gaps.
  if (gap.reason == GAP_SHARED_MEMORY && *gap.what && !process->outcome->is_summary) {
    process->shares_memory = true;
    facts_withdraw(&process->outcome->facts, &handle_types[TYPE_OMP_MAPPING]);
  }
  return true;
}

static bool learn_end(struct process *process, const struct description *description) {
  if (description->numbers[0] >= ENDING_LIMIT) return false;
  process->outcome->ending = (enum ending)description->numbers[0];
  process->outcome->code = (int)description->numbers[1];
  if (description->number_count > 2) process->outcome->elapsed = description->numbers[2];
  if (description->number_count > 3) process->outcome->is_program = description->numbers[3];
  return process->ended = true;
}

static const struct {
  enum record_type type;
  size_t least_numbers;
  bool (*learn)(struct process *, const struct description *);
} description_handlers[] = {
    {DESCRIBE_TIMING, TIMING_NUMBERS, costs_learn_timing},
    {DESCRIBE_PROCESS, 3, learn_process},
    {DESCRIBE_API, 1, learn_api},
    {DESCRIBE_MODULE, 3, learn_module},
    {DESCRIBE_STACK, 1, learn_stack},
    {DESCRIBE_SYMBOL, 4, learn_symbol},
    {DESCRIBE_GAP, 2, learn_gap},
    {DESCRIBE_END, 2, learn_end},
    {DESCRIBE_NAME, 1, learn_name},
    {DESCRIBE_LINE, 2, learn_line},
    {DESCRIBE_TAIL_CALL, 2, learn_tail_call},
    {DESCRIBE_KERNEL_FAULT, FAULT_LEAST_NUMBERS, kernel_faults_learn},
    {DESCRIBE_SURROUNDINGS, 2, startup_learn_surroundings},
    {DESCRIBE_LOOKUP, 3, startup_learn_lookup},
    {DESCRIBE_START, START_NUMBERS, startup_learn_step},
    {DESCRIBE_DRIVER, 3, startup_learn_driver},
    {DESCRIBE_LIBRARY, 3, startup_learn_library},
    {DESCRIBE_SCRIPT_FRAME, 2, learn_script_frame},
    {DESCRIBE_TOTALS, SUMMARY_TOTALS, summaries_learn_totals},
    {DESCRIBE_USE, SUMMARY_USE, summaries_learn_use},
    {DESCRIBE_FACT, SUMMARY_FACT, summaries_learn_fact},
    {DESCRIBE_VARIABLE, 2, summaries_learn_variable},
    {DESCRIBE_SETBACK, SUMMARY_SETBACK, summaries_learn_setback},
    {DESCRIBE_REMARK, SUMMARY_REMARK, summaries_learn_remark},
    {DESCRIBE_AMOUNT, 1, summaries_learn_amount},
    {DESCRIBE_HOLDER, SUMMARY_HOLDER, summary_costs_learn_holder},
    {DESCRIBE_COLUMN, SUMMARY_COLUMN, summary_costs_learn_column},
    {DESCRIBE_COST, SUMMARY_COST, summary_costs_learn_cost},
    {DESCRIBE_WASTE, SUMMARY_WASTE, summary_costs_learn_waste},
    {DESCRIBE_SOURCE, 1, learn_source},
    {DESCRIBE_HANDLE_IN_VARIABLE, VARIABLE_FIND_NUMBERS, singletons_learn_find},
};

bool descriptions_learn(struct process *process, const struct record_head *record) {
  struct description description;
  for (size_t i = 0; i < COUNT_OF(description_handlers); i++)
    if (description_handlers[i].type == record->type)
      return description_decode(record, &description) &&
             description.number_count >= description_handlers[i].least_numbers &&
             description_handlers[i].learn(process, &description);
  return record->type >=
         DESCRIPTION_TYPE_LIMIT; // padding, or a later version's addition that changes no finding
}
