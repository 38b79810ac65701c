#include "analyse/collect/summary.h"

#include "analyse/collect/kept_symbols.h"
#include "analyse/model/process.h"
#include "analyse/model/summaries.h"
#include "analyse/model/summary_costs.h"
#include "format/startup.h"

#include <string.h>

// Stacks are written as in any recording, with each module at an address made up for it.
#define MODULE_SPAN (UINT64_C(1) << 44)
#define FIRST_BASE (UINT64_C(1) << 48)

struct writer {
  const struct process *process;
  struct archive_writer *archive;
  struct rangemap bases, addresses, stacks, calls; // by the address of each that has been written
};

static const char *or_empty(const char *text) { return text ? text : ""; }

static void put(struct writer *writer, struct description description) {
  archive_describe(writer->archive, &description);
}

static uint64_t base_of(struct writer *writer, const struct module *module) {
  if (!module || !*module->path) return 0;
  uint64_t base = (uintptr_t)rangemap_get(&writer->bases, (uintptr_t)module);
  if (base) return base;
  base = FIRST_BASE + writer->bases.count * MODULE_SPAN;
  rangemap_put(&writer->bases, (uintptr_t)module, (void *)base);
  put(writer, (struct description){DESCRIBE_MODULE,
                                   3,
                                   2,
                                   (uint64_t[]){base, base + MODULE_SPAN, base},
                                   {module->path, module->build_id}});
  return base;
}

static uint64_t number_of_address(struct writer *writer, struct address *address) {
  bool is_script = address->module->is_script;
  uint64_t number = is_script ? (uintptr_t)address | SCRIPT_FRAME_BIT
                              : base_of(writer, address->module) + address->offset + 1;
  if (rangemap_put(&writer->addresses, (uintptr_t)address, address)) return number;
  if (is_script)
    put(writer, (struct description){DESCRIBE_SCRIPT_FRAME,
                                     2,
                                     2,
                                     (uint64_t[]){number, address->frames.items->line},
                                     {address->module->path, or_empty(address->frames.items->function)}});
  if (address->stated_line)
    put(writer, (struct description){DESCRIBE_LINE, 2, 0, (uint64_t[]){number, address->stated_line}, {0}});
  kept_symbols_add(address, writer->archive);
  return number;
}

static uint64_t number_of_call(struct writer *writer, const struct call_kind *call) {
  uint64_t id = call ? (uintptr_t)rangemap_get(&writer->calls, (uintptr_t)call) : 0;
  if (id || !call) return id;
  id = writer->calls.count + 1;
  rangemap_put(&writer->calls, (uintptr_t)call, (void *)id);
  put(writer,
      (struct description){DESCRIBE_API,
                           1,
                           4,
                           &id,
                           {call->name, call->runtime, call->type ? call->type->name : "", call->provider}});
  return id;
}

static uint64_t put_frames(struct writer *writer, const struct stack *stack) {
  uint64_t numbers[1 + MERGED_STACK_MAX_DEPTH] = {stack->number + 1};
  for (size_t i = 0; i < stack->depth; i++) numbers[1 + i] = number_of_address(writer, stack->addresses[i]);
  put(writer, (struct description){DESCRIBE_STACK, 1 + stack->depth, 0, numbers, {0}});
  return numbers[0];
}

static uint64_t number_of_stack(struct writer *writer, const struct stack *stack) {
  if (!stack) return 0;
  if (rangemap_put(&writer->stacks, (uintptr_t)stack, (void *)stack)) return stack->number + 1;
  const struct stack_use *use = history_find_use(writer->process->history, stack);
  static const struct stack_use none;
  if (!use) use = &none;
  uint64_t numbers[SUMMARY_USE] = {put_frames(writer, stack),
                                   stack->outer ? put_frames(writer, stack->outer) : 0,
                                   number_of_call(writer, use->call),
                                   history_event_of(writer->process->history, stack),
                                   use->looked_up,
                                   use->released,
                                   use->first_bytes};
  put(writer, (struct description){DESCRIBE_USE, SUMMARY_USE, 0, numbers, {0}});
  return numbers[0];
}

static void put_variable(struct writer *writer, const struct variable *variable) {
  const struct address *symbol = variable->name ? NULL : variable->symbol;
  put(writer, (struct description){DESCRIBE_VARIABLE,
                                   2,
                                   3,
                                   (uint64_t[]){symbol ? symbol->offset : 0, symbol ? symbol->depth : 0},
                                   {or_empty(variable->name), symbol ? symbol->module->path : "",
                                    symbol ? symbol->module->build_id : ""}});
  if (symbol) kept_symbols_add(symbol, writer->archive);
}

static void put_setback(struct writer *writer, const struct setback *setback) {
  uint64_t numbers[SUMMARY_SETBACK] = {setback->kind,
                                       setback->status,
                                       setback->is_hidden,
                                       setback->at,
                                       base_of(writer, setback->asker),
                                       base_of(writer, setback->driver)};
  put(writer,
      (struct description){DESCRIBE_SETBACK, SUMMARY_SETBACK, 1, numbers, {or_empty(setback->symbol)}});
}

static void put_fact(struct writer *writer, const struct fact *fact) {
  const struct fact_key *key = &fact->key;
  const struct in_kernel *kernel = fact->in_kernel;
  uint64_t numbers[SUMMARY_FACT + sizeof(struct kernel_fault) / RECORD_WORD] = {
      number_of_stack(writer, key->stack),
      number_of_call(writer, key->call),
      key->result,
      key->flags,
      key->variant,
      fact->count,
      fact->bytes,
      fact->recovered,
      number_of_stack(writer, fact->parent)};
  memcpy(numbers + SUMMARY_FACT - COUNT_OF(fact->numbers), fact->numbers, sizeof fact->numbers);
  if (kernel) memcpy(numbers + SUMMARY_FACT, &kernel->fault, sizeof kernel->fault);
  if (!kernel) memcpy(numbers + SUMMARY_FACT, &fact->overlap, sizeof fact->overlap);
  put(writer, (struct description){
                  DESCRIBE_FACT,
                  kernel ? COUNT_OF(numbers) : SUMMARY_FACT + sizeof fact->overlap / RECORD_WORD,
                  5,
                  numbers,
                  {fact_kind_names[key->kind], key->type ? key->type->name : "", or_empty(fact->name),
                   kernel ? kernel->kernel : "", kernel ? kernel->variable : ""}});
  LIST_EACH (remark, fact->remarks)
    put(writer, (struct description){
                    DESCRIBE_REMARK,
                    SUMMARY_REMARK,
                    1,
                    (uint64_t[]){number_of_stack(writer, remark->stack), remark->count, remark->bytes},
                    {role_names[remark->role]}});
  LIST_EACH (variable, fact->variables) put_variable(writer, variable);
  LIST_EACH (setback, writer->process->outcome->startup.setbacks)
    if (setback->fact == fact) put_setback(writer, setback);
}

static void put_amount(struct writer *writer, const char *name, size_t count, const uint64_t *numbers) {
  put(writer, (struct description){DESCRIBE_AMOUNT, count, 1, numbers, {name}});
}

static void put_amounts(struct writer *writer) {
  struct process_history *outcome = writer->process->outcome;
  const struct memory_use *peak = &outcome->peak, *last = &outcome->last;
  for (const struct tally_field *field = tally_fields; field->name; field++)
    put_amount(writer, field->name, 1, tally_count(&outcome->tally, field));
  LIST_EACH (call, writer->process->calls)
    if (call->count)
      put_amount(writer, "call", 2, (uint64_t[]){number_of_call(writer, call->kind), call->count});
  put_amount(writer, "outside", 2, (uint64_t[]){peak->outside, last->outside});
  for (unsigned pool = 0; pool < POOL_COUNT; pool++)
    if (outcome->pools >> pool & 1)
      put_amount(
          writer, handle_types[TYPE_TORCH_BLOCK + pool].name, 4,
          (uint64_t[]){peak->in_use[pool], last->in_use[pool], peak->reserved[pool], last->reserved[pool]});
}

static void put_story(struct writer *writer, const struct memory_story *story) {
  LIST_EACH (holder, story->holders)
    put(writer, (struct description){
                    DESCRIBE_HOLDER,
                    SUMMARY_HOLDER,
                    0,
                    (uint64_t[]){number_of_stack(writer, holder->stack), holder->at_peak, holder->at_end},
                    {0}});
  const struct timeline *timeline = &story->timeline;
  for (struct column *const *column = timeline->columns; column < timeline->columns + timeline->count;
       column++) {
    uint64_t numbers[SUMMARY_COLUMN + 2 * COLUMN_MOST_SHARES] = {timeline->start, timeline->shift,
                                                                 (*column)->total, (*column)->cached};
    size_t count = SUMMARY_COLUMN;
    LIST_EACH (share, (*column)->shares) {
      numbers[count++] = number_of_stack(writer, share->stack);
      numbers[count++] = share->bytes;
    }
    put(writer, (struct description){DESCRIBE_COLUMN, count, 0, numbers, {0}});
  }
}

static void put_costs(struct writer *writer) {
  LIST_EACH (each, writer->process->costs.all) {
    const struct cost *cost = *each;
    uint64_t numbers[SUMMARY_COST] = {cost->key.kind, number_of_stack(writer, cost->key.stack),
                                      cost->count,    cost->total,
                                      cost->least,    cost->most,
                                      cost->bytes};
    put(writer, (struct description){DESCRIBE_COST, SUMMARY_COST, 1, numbers, {cost->key.name}});
  }
  LIST_EACH (each, writer->process->costs.waste) {
    const struct waste *waste = *each;
    uint64_t numbers[SUMMARY_WASTE] = {waste->key.kind, number_of_stack(writer, waste->key.stack),
                                       waste->count, waste->bytes, waste->is_needed};
    put(writer, (struct description){DESCRIBE_WASTE, SUMMARY_WASTE, 0, numbers, {0}});
  }
}

static void put_surroundings(struct writer *writer) {
  const struct history *history = writer->process->history;
  const struct startup *startup = &writer->process->outcome->startup;
  LIST_EACH (module, startup->modules) base_of(writer, *module);
  put(writer, (struct description){DESCRIBE_SURROUNDINGS,
                                   2,
                                   4,
                                   (uint64_t[]){startup->pretended, startup->visible != NULL},
                                   {or_empty(startup->library_path), or_empty(startup->preload),
                                    or_empty(startup->visible), or_empty(startup->hidden)}});
  LIST_EACH (lookup, history->lookups)
    if (rangemap_get(&writer->bases, (uintptr_t)lookup->asker))
      put(writer, (struct description){
                      DESCRIBE_LOOKUP,
                      3,
                      1,
                      (uint64_t[]){lookup->found ? LOOKUP_FOUND : 0, base_of(writer, lookup->asker) + 1, 0},
                      {lookup->symbol}});
  LIST_EACH (gap, history->gaps) {
    uint64_t numbers[] = {gap->reason, (uint64_t)gap->code, gap->may_use_gpu,
                          number_of_stack(writer, gap->launch)};
    put(writer, (struct description){DESCRIBE_GAP, COUNT_OF(numbers), 2, numbers, {gap->what, gap->why}});
  }
}

void summary_write(const struct process *process, struct archive_writer *archive) {
  struct writer writer = {.process = process, .archive = archive};
  const struct process_history *outcome = process->outcome;
  uint64_t flags = (outcome->sees_runtime_errors ? PROCESS_ALL_API_ERRORS : 0) |
                   (process->history->checks_kernels ? PROCESS_CHECKS_KERNELS : 0) |
                   (process->history->pretends_device ? PROCESS_PRETENDS_DEVICE : 0) |
                   (outcome->is_timed ? PROCESS_IS_TIMED : 0) |
                   (outcome->is_profiled ? PROCESS_IS_PROFILED : 0);
  uint64_t numbers[] = {outcome->pid, 0, flags, outcome->rank.number, outcome->rank.count};
  put(&writer, (struct description){
                   DESCRIBE_PROCESS, COUNT_OF(numbers), 2, numbers, {outcome->command, outcome->host}});
  uint64_t totals[SUMMARY_TOTALS] = {outcome->events, outcome->used_gpu, outcome->hears_reports,
                                     outcome->startup.last_work, outcome->startup.release};
  put(&writer, (struct description){DESCRIBE_TOTALS, SUMMARY_TOTALS, 0, totals, {0}});
  put_surroundings(&writer);
  put_amounts(&writer);
  RANGEMAP_EACH (entry, &process->stacks)
    number_of_stack(&writer, entry.value); // they tell wrappers from other code
  LIST_EACH (fact, outcome->facts.all) put_fact(&writer, *fact);
  if (outcome->story) put_story(&writer, outcome->story);
  put_costs(&writer);
  put(&writer, (struct description){DESCRIBE_END,
                                    4,
                                    0,
                                    (uint64_t[]){outcome->ending, (uint64_t)outcome->code, outcome->elapsed,
                                                 outcome->is_program},
                                    {0}});
  struct rangemap *maps[] = {&writer.bases, &writer.addresses, &writer.stacks, &writer.calls};
  for (size_t i = 0; i < COUNT_OF(maps); i++) rangemap_free(maps[i], NULL);
}
