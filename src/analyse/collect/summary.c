#include "analyse/collect/summary.h"

#include "analyse/collect/kept_symbols.h"
#include "analyse/model/process.h"
#include "base/invariant.h"

// Stacks are written as in any recording, with each module at an address that is made up for it.
#define MODULE_SPAN (UINT64_C(1) << 44)
#define FIRST_BASE (UINT64_C(1) << 48)

struct writer {
  const struct process *process;
  struct archive_writer *archive;
  // What has been written already, each by its address in our own memory.
  struct rangemap bases, addresses, stacks, calls;
};

// ---- Modules, calls and stacks. Each is written when it is first referred to.

// The address that the summary has the module at, or 0 for none.
static uint64_t base_of(struct writer *writer, const struct module *module) {
  if (!module || !*module->path) return 0;
  uint64_t base = (uintptr_t)rangemap_get(&writer->bases, (uintptr_t)module);
  if (base) return base;
  base = FIRST_BASE + writer->bases.count * MODULE_SPAN;
  rangemap_put(&writer->bases, (uintptr_t)module, (void *)base);
  struct module_description described = {.start = base,
                                         .end = base + MODULE_SPAN,
                                         .load_bias = base,
                                         .path = module->path,
                                         .build_id = module->build_id};
  archive_describe(writer->archive, DESCRIPTION(&described));
  return base;
}

// What stands for the address in a stack: a script frame's number, or a return address.
static uint64_t frame_of(struct writer *writer, struct address *address) {
  bool is_script = address->module->is_script;
  uint64_t frame = is_script ? (uintptr_t)address | SCRIPT_FRAME_BIT
                             : base_of(writer, address->module) + address->offset + 1;
  bool was_written = rangemap_put(&writer->addresses, (uintptr_t)address, address);
  if (was_written) return frame;
  if (is_script) {
    const struct frame *source = address->frames.items;
    struct script_frame_description described = {
        .number = frame, .line = source->line, .file = address->module->path, .function = source->function};
    archive_describe(writer->archive, DESCRIPTION(&described));
  }
  if (address->stated_line) {
    struct line_description stated = {.return_address = frame, .line = address->stated_line};
    archive_describe(writer->archive, DESCRIPTION(&stated));
  }
  kept_symbols_add(address, writer->archive);
  return frame;
}

// 0 for NULL.
static uint64_t number_of_call(struct writer *writer, const struct call_kind *call) {
  if (!call) return 0;
  uint64_t number = (uintptr_t)rangemap_get(&writer->calls, (uintptr_t)call);
  if (number) return number;
  number = writer->calls.count + 1;
  rangemap_put(&writer->calls, (uintptr_t)call, (void *)number);
  struct api_description api = {
      .number = number, .name = call->name, .runtime = call->runtime, .provider = call->provider};
  if (call->type) api.handle_type = call->type->name;
  archive_describe(writer->archive, DESCRIPTION(&api));
  return number;
}

// Writes the stack without its use, and gives its number.
static uint64_t put_frames(struct writer *writer, const struct stack *stack) {
  uint64_t frames[MERGED_STACK_MAX_DEPTH];
  ASSERT(stack->depth <= COUNT_OF(frames));
  for (size_t i = 0; i < stack->depth; i++) frames[i] = frame_of(writer, stack->addresses[i]);
  struct stack_description described = {.number = stack->number + 1, .frames = {frames, stack->depth}};
  archive_describe(writer->archive, DESCRIPTION(&described));
  return described.number;
}

// 0 for NULL.
static uint64_t number_of_stack(struct writer *writer, const struct stack *stack) {
  if (!stack) return 0;
  bool was_written = rangemap_put(&writer->stacks, (uintptr_t)stack, (void *)stack);
  if (was_written) return stack->number + 1;

  const struct history *history = writer->process->history;
  struct use_description described = {.stack = put_frames(writer, stack),
                                      .event_type = history_event_of(history, stack)};
  if (stack->outer) described.outer_stack = put_frames(writer, stack->outer);
  const struct stack_use *use = history_find_use(history, stack);
  if (use) {
    described.call = number_of_call(writer, use->call);
    described.was_looked_up = use->looked_up;
    described.releases = use->released;
    described.first_bytes = use->first_bytes;
  }
  archive_describe(writer->archive, DESCRIPTION(&described));
  return described.stack;
}

// ---- Facts

static void put_remark(struct writer *writer, const struct remark *remark) {
  struct remark_description described = {.stack = number_of_stack(writer, remark->stack),
                                         .count = remark->count,
                                         .bytes = remark->bytes,
                                         .role = role_names[remark->role]};
  archive_describe(writer->archive, DESCRIPTION(&described));
}

static void put_variable(struct writer *writer, const struct variable *variable) {
  if (!variable->symbol) {
    struct variable_description described = {.position = clause_position_to_number(variable->position),
                                             .name = variable->name};
    archive_describe(writer->archive, DESCRIPTION(&described));
    return;
  }
  const struct address *symbol = variable->symbol;
  struct variable_description described = {.offset = symbol->offset,
                                           .depth = symbol->depth,
                                           .module_path = symbol->module->path,
                                           .build_id = symbol->module->build_id};
  archive_describe(writer->archive, DESCRIPTION(&described));
  kept_symbols_add(symbol, writer->archive);
}

static void put_problem(struct writer *writer, const struct startup_problem *problem) {
  struct problem_description described = {.kind = problem->kind,
                                          .status = problem->status,
                                          .is_hidden = problem->is_hidden,
                                          .events_before = problem->at,
                                          .symbol = problem->symbol};
  described.address_in_asker = base_of(writer, problem->asker);
  described.address_in_driver = base_of(writer, problem->driver);
  archive_describe(writer->archive, DESCRIPTION(&described));
}

static void put_fact(struct writer *writer, const struct fact *fact) {
  const struct fact_key *key = &fact->key;
  struct fact_description described = {.result = key->result,
                                       .flags = key->flags,
                                       .variant = key->variant,
                                       .count = fact->count,
                                       .bytes = fact->bytes,
                                       .recovered = fact->recovered,
                                       .overlap = fact->overlap,
                                       .details = fact->details,
                                       .kind = fact_kind_names[key->kind],
                                       .scope = fact->name};
  // These write records of their own, and C leaves the order within an initialiser open.
  described.stack = number_of_stack(writer, key->stack);
  described.call = number_of_call(writer, key->call);
  described.parent_stack = number_of_stack(writer, fact->parent);
  if (key->type) described.handle_type = key->type->name;
  if (fact->in_kernel) {
    described.fault = fact->in_kernel->fault;
    described.kernel = fact->in_kernel->kernel;
    described.variable = fact->in_kernel->variable;
  }
  archive_describe(writer->archive, DESCRIPTION(&described));

  LIST_EACH (remark, fact->remarks) put_remark(writer, remark);
  LIST_EACH (variable, fact->variables) put_variable(writer, variable);
  LIST_EACH (problem, writer->process->outcome->startup.problems)
    if (problem->fact == fact) put_problem(writer, problem);
}

// ---- Counts, memory and time

static void put_counts(struct writer *writer) {
  const struct tally *tally = &writer->process->outcome->tally;
  for (const struct tally_field *field = tally_fields; field->name; field++) {
    struct count_description counted = {.count = *tally_count(tally, field), .name = field->name};
    archive_describe(writer->archive, DESCRIPTION(&counted));
  }
  LIST_EACH (call, writer->process->calls) {
    if (!call->count) continue;
    struct call_count_description counted = {.call = number_of_call(writer, call->kind),
                                             .count = call->count};
    archive_describe(writer->archive, DESCRIPTION(&counted));
  }
}

static void put_memory_use(struct writer *writer) {
  const struct process_history *outcome = writer->process->outcome;
  struct memory_use_description outside = {.in_use_at_peak = outcome->peak.outside,
                                           .in_use_at_end = outcome->last.outside};
  archive_describe(writer->archive, DESCRIPTION(&outside));
  for (unsigned pool = 0; pool < POOL_COUNT; pool++) {
    if (!(outcome->pools & 1u << pool)) continue;
    struct memory_use_description use = {.in_use_at_peak = outcome->peak.in_use[pool],
                                         .in_use_at_end = outcome->last.in_use[pool],
                                         .reserved_at_peak = outcome->peak.reserved[pool],
                                         .reserved_at_end = outcome->last.reserved[pool],
                                         .pool = handle_types[pool_block_types[pool]].name};
    archive_describe(writer->archive, DESCRIPTION(&use));
  }
}

static void put_column(struct writer *writer, const struct timeline *timeline, const struct column *column) {
  struct stored_share shares[COLUMN_MOST_SHARES];
  _Static_assert(sizeof shares + sizeof(struct column_description) <= RECORD_MAX_BYTES,
                 "a column fits in a record");
  ASSERT(column->shares.count <= COUNT_OF(shares));
  for (size_t i = 0; i < column->shares.count; i++) {
    const struct share *share = &column->shares.items[i];
    shares[i] = (struct stored_share){.stack = number_of_stack(writer, share->stack), .bytes = share->bytes};
  }
  struct column_description described = {
      .timeline_start = timeline->start,
      .timeline_shift = timeline->shift,
      .total = column->total,
      .cached = column->cached,
      .shares = {(const uint64_t *)shares, column->shares.count * STORED_SHARE_NUMBERS}};
  archive_describe(writer->archive, DESCRIPTION(&described));
}

static void put_breakdown(struct writer *writer, const struct memory_breakdown *breakdown) {
  LIST_EACH (holder, breakdown->holders) {
    struct holder_description described = {.stack = number_of_stack(writer, holder->stack),
                                           .bytes_at_peak = holder->at_peak,
                                           .bytes_at_end = holder->at_end};
    archive_describe(writer->archive, DESCRIPTION(&described));
  }
  for (size_t i = 0; i < breakdown->timeline.count; i++)
    put_column(writer, &breakdown->timeline, breakdown->timeline.columns[i]);
}

static void put_cost(struct writer *writer, const struct cost *cost) {
  struct cost_description described = {.kind = cost->key.kind,
                                       .stack = number_of_stack(writer, cost->key.stack),
                                       .count = cost->count,
                                       .total = cost->total,
                                       .least = cost->least,
                                       .most = cost->most,
                                       .bytes = cost->bytes,
                                       .name = cost->key.name};
  archive_describe(writer->archive, DESCRIPTION(&described));
}

static void put_waste(struct writer *writer, const struct waste *waste) {
  struct waste_description described = {.kind = waste->key.kind,
                                        .stack = number_of_stack(writer, waste->key.stack),
                                        .count = waste->count,
                                        .bytes = waste->bytes,
                                        .is_needed = waste->is_needed};
  archive_describe(writer->archive, DESCRIPTION(&described));
}

static void put_movement(struct writer *writer, const struct movement *movement, enum direction direction) {
  const struct traffic *traffic = &movement->traffic[direction];
  const struct address *symbol = movement->variable.symbol;
  if (!traffic->count) return;
  struct movement_description described = {.stack = number_of_stack(writer, movement->stack),
                                           .direction = direction == DIRECTION_TO_HOST ? COPIES_TO_HOST
                                                                                       : COPIES_TO_DEVICE,
                                           .count = traffic->count,
                                           .bytes = traffic->bytes,
                                           .unchanged = traffic->unchanged,
                                           .unchanged_bytes = traffic->unchanged_bytes,
                                           .uncompared = traffic->uncompared,
                                           .position = clause_position_to_number(movement->variable.position),
                                           .name = movement->variable.name};
  if (symbol) described.address = base_of(writer, symbol->module) + symbol->offset;
  archive_describe(writer->archive, DESCRIPTION(&described));
  if (symbol) kept_symbols_add(symbol, writer->archive);
}

// ---- The process and its surroundings

static uint64_t flags_of(const struct process *process) {
  uint64_t flags = 0;
  if (process->outcome->sees_runtime_errors) flags |= PROCESS_ALL_API_ERRORS;
  if (process->outcome->is_timed) flags |= PROCESS_IS_TIMED;
  if (process->outcome->is_profiled) flags |= PROCESS_IS_PROFILED;
  if (process->history->checks_kernels) flags |= PROCESS_CHECKS_KERNELS;
  if (process->history->pretends_device) flags |= PROCESS_PRETENDS_DEVICE;
  return flags;
}

static void put_process(struct writer *writer) {
  const struct process_history *outcome = writer->process->outcome;
  struct process_description process = {.pid = outcome->pid,
                                        .flags = flags_of(writer->process),
                                        .rank = outcome->rank.number,
                                        .rank_count = outcome->rank.count,
                                        .command = outcome->command,
                                        .host = outcome->host};
  archive_describe(writer->archive, DESCRIPTION(&process));
  struct totals_description totals = {.events = outcome->events,
                                      .used_gpu = outcome->used_gpu,
                                      .hears_reports = outcome->hears_reports,
                                      .last_work = outcome->startup.last_work,
                                      .driver_release = outcome->startup.release};
  archive_describe(writer->archive, DESCRIPTION(&totals));
}

static void put_surroundings(struct writer *writer) {
  const struct startup *startup = &writer->process->outcome->startup;
  LIST_EACH (module, startup->modules) base_of(writer, *module);
  struct surroundings_description surroundings = {.pretended_release = startup->pretended,
                                                  .has_visible_devices = startup->visible != NULL,
                                                  .library_path = startup->library_path,
                                                  .preload = startup->preload,
                                                  .visible_devices = startup->visible,
                                                  .hidden_symbols = startup->hidden};
  archive_describe(writer->archive, DESCRIPTION(&surroundings));

  // The history has every process's look-ups. Those made by this one's modules are kept.
  LIST_EACH (lookup, writer->process->history->lookups) {
    if (!rangemap_get(&writer->bases, (uintptr_t)lookup->asker)) continue;
    struct lookup_description described = {.flags = lookup->found ? LOOKUP_FOUND : 0,
                                           .return_address = base_of(writer, lookup->asker) + 1,
                                           .symbol = lookup->symbol};
    archive_describe(writer->archive, DESCRIPTION(&described));
  }
}

static void put_gap(struct writer *writer, const struct gap *gap) {
  struct gap_description described = {.reason = gap->reason,
                                      .error = (uint64_t)gap->code,
                                      .may_use_gpu = gap->may_use_gpu,
                                      .launch_stack = number_of_stack(writer, gap->launch),
                                      .what = gap->what,
                                      .why = gap->why};
  archive_describe(writer->archive, DESCRIPTION(&described));
}

void summary_write(const struct process *process, struct archive_writer *archive) {
  struct writer writer = {.process = process, .archive = archive};
  const struct process_history *outcome = process->outcome;
  put_process(&writer);
  put_surroundings(&writer);
  LIST_EACH (gap, process->history->gaps) put_gap(&writer, gap);
  put_counts(&writer);
  put_memory_use(&writer);
  // Stacks that no fact names are kept too, since the checks tell wrappers from other code by them.
  RANGEMAP_EACH (entry, &process->stacks) number_of_stack(&writer, entry.value);
  LIST_EACH (fact, outcome->facts.all) put_fact(&writer, *fact);
  if (outcome->breakdown) put_breakdown(&writer, outcome->breakdown);
  LIST_EACH (cost, process->costs.all) put_cost(&writer, *cost);
  LIST_EACH (waste, process->costs.waste) put_waste(&writer, *waste);
  LIST_EACH (movement, outcome->movements.all) {
    put_movement(&writer, movement, DIRECTION_TO_DEVICE);
    put_movement(&writer, movement, DIRECTION_TO_HOST);
  }
  struct end_description end = {.ending = outcome->ending,
                                .code = (uint64_t)outcome->code,
                                .elapsed = outcome->elapsed,
                                .is_program = outcome->is_program};
  archive_describe(archive, DESCRIPTION(&end));

  rangemap_free(&writer.bases, NULL);
  rangemap_free(&writer.addresses, NULL);
  rangemap_free(&writer.stacks, NULL);
  rangemap_free(&writer.calls, NULL);
}
