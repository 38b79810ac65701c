#include "analyse/model/kernel_faults.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// Each of the checker's places is the step at which it was first seen, less its event.
void kernel_faults_note_place(struct process *process, const struct step *step) {
  process->outcome->tally.checked_launches += step->event->bytes;
  if (!step->event->handle) return;
  process->latest_place = step->stack;
  struct step *place = NEW(struct step);
  *place = (struct step){NULL, step->call, step->stack};
  free(rangemap_put(&process->places, step->event->handle, place));
}

// The release of a block is recorded before the call waits for the kernels that were using it.
static struct grave drivers_block(const struct process *process, uint64_t start) {
  const struct resource *live = start ? resources_block_near(&process->resources, start, false) : NULL;
  if (live && live->handle == start)
    return (struct grave){live->call, live->stack, NULL, live->handle, live->bytes};
  const struct grave *grave = start ? resources_grave_of(&process->resources, start) : NULL;
  return grave ? *grave : (struct grave){0};
}

// A pool's block may have been given out again before its fault is read, so the fault names its places.
static struct grave block_of(const struct process *process, uint64_t start, uint64_t bytes,
                             uint64_t acquired_at, uint64_t released_at) {
  const struct step *acquired = rangemap_get(&process->places, acquired_at);
  const struct step *released = rangemap_get(&process->places, released_at);
  return acquired ? (struct grave){acquired->call, acquired->stack, released ? released->stack : NULL, start,
                                   bytes}
                  : drivers_block(process, start);
}

// The kernel's own frames, then those of its launch. The deepest launch loses its outermost frame to them.
static const struct stack *stack_of(struct code *code, const struct description *description, uint64_t site,
                                    const struct stack *launch) {
  struct address *addresses[MERGED_STACK_MAX_DEPTH];
  struct module *module =
      code_module(code, description->strings[FAULT_MODULE_PATH], description->strings[FAULT_MODULE_ID]);
  size_t depth = 0;
  if (site) addresses[depth++] = code_address(code, module, site);
  for (size_t i = 0; i < launch->depth && depth < COUNT_OF(addresses); i++)
    addresses[depth++] = launch->addresses[i];
  return code_stack(code, addresses, depth);
}

static void add_remarks(const struct process *process, struct fact *fact, const struct kernel_fault *fault,
                        struct grave block) {
  if (block.call && fact->key.stack != block.acquired_at)
    fact_remark(fact, ROLE_ACQUIRED, block.acquired_at, block.bytes);
  struct grave other = block_of(process, fault->other, fault->other_extent, fault->other_acquired_at, 0);
  if (other.call) fact_remark(fact, ROLE_OTHER_BLOCK, other.acquired_at, other.bytes);
  if (block.released_at && fault->kind == FAULT_FREED_BLOCK)
    fact_remark(fact, ROLE_RELEASED, block.released_at, 0);
  for (size_t i = 0; i < FAULT_MOST_LAUNCHES && fault->kind != FAULT_UNWRITTEN_COPY; i++) {
    const struct step *place = rangemap_get(&process->places, fault->launches[i]);
    if (place) fact_remark(fact, fault->launches[1] ? ROLE_MAYBE_LAUNCHED : ROLE_LAUNCHED, place->stack, 0);
  }
}

bool kernel_faults_learn(struct process *process, const struct description *description) {
  struct code *code = &process->history->code;
  struct kernel_fault fault = kernel_fault_of(description->numbers, description->number_count);
  if (!fault.kind || fault.kind >= FAULT_KIND_LIMIT || !fault.count) return false;
  struct grave block = block_of(process, fault.block, fault.extent, fault.acquired_at, fault.released_at);
  if (fault.kind == FAULT_UNUSED && !block.call) return true;
  const struct step *launch = rangemap_get(&process->places, fault.launches[0]);
  const struct stack *origin = launch                      ? launch->stack
                               : block.call && !fault.site ? block.acquired_at
                                                           : process->no_stack;
  struct fact_key key = {stack_of(code, description, fault.site, origin), launch ? launch->call : block.call,
                         block.call ? block.call->type : NULL, FACT_IN_KERNEL,
                         .variant = (uint8_t)fault.kind};
  struct fact *fact = facts_add(&process->outcome->facts, key, fault.bytes * fault.count);
  fact->count += fault.count - 1;
  if (!fact->in_kernel) {
    fact->in_kernel = NEW(struct in_kernel);
    *fact->in_kernel =
        (struct in_kernel){fault, table_text(&code->texts, description->strings[FAULT_KERNEL_NAME]),
                           table_text(&code->texts, description->strings[FAULT_VARIABLE_NAME])};
  }
  fact->in_kernel->fault.flags |= fault.flags & FAULT_WAS_FATAL;
  add_remarks(process, fact, &fault, block);
  return true;
}
