#include "analyse/model/kernel_faults.h"

#include "analyse/model/process.h"

#include <stdlib.h>

// A call and its stack, to which the kernel checker has given a number.
struct call_site {
  const struct call_kind *call;
  const struct stack *stack;
};

void kernel_faults_note_call_site(struct process *process, const struct action *action) {
  const struct call_site_event *noted = &action->event->call_site;
  process->outcome->tally.checked_launches += noted->checked_launches;
  process->outcome->tally.machine_code_launches += noted->machine_code_launches;
  process->outcome->tally.traced_launches += noted->traced_launches;
  if (!noted->number) return;
  process->latest_call_site = action->stack;
  struct call_site *site = NEW(struct call_site);
  *site = (struct call_site){action->call, action->stack};
  free(rangemap_put(&process->call_sites, noted->number, site));
}

// The driver's allocation that starts at this address. It may be among the released ones, since a release is
// recorded before the call waits for the kernels that were using it. Its `call` is NULL if there is none.
static struct lifetime drivers_allocation(const struct process *process, uint64_t start) {
  if (!start) return (struct lifetime){0};
  const struct resource *live = resources_block_near(&process->resources, start, false);
  if (live && live->handle == start) {
    struct lifetime allocation = resource_lifetime(live);
    allocation.released_at = NULL;
    return allocation;
  }
  const struct lifetime *released = resources_last_released(&process->resources, start);
  return released ? *released : (struct lifetime){0};
}

// A pool's block may have been given out again before its fault is read, so the fault names its call sites.
static struct lifetime allocation_of(const struct process *process, uint64_t start, uint64_t bytes,
                                     uint64_t acquired_at, uint64_t released_at) {
  const struct call_site *acquired = rangemap_get(&process->call_sites, acquired_at);
  if (!acquired) return drivers_allocation(process, start);
  const struct call_site *released = rangemap_get(&process->call_sites, released_at);
  return (struct lifetime){.call = acquired->call,
                           .acquired_at = acquired->stack,
                           .released_at = released ? released->stack : NULL,
                           .handle = start,
                           .bytes = bytes};
}

// The kernel's own frames, then those of its launch. The deepest launch loses its outermost frame to them.
static const struct stack *stack_of(struct code *code, const struct kernel_fault_description *described,
                                    const struct stack *launch) {
  struct address *addresses[MERGED_STACK_MAX_DEPTH];
  struct module *module = code_module(code, described->module_path, described->module_id);
  size_t depth = 0;
  if (described->fault.site) addresses[depth++] = code_address(code, module, described->fault.site);
  for (size_t i = 0; i < launch->depth && depth < COUNT_OF(addresses); i++)
    addresses[depth++] = launch->addresses[i];
  return code_stack(code, addresses, depth);
}

static void add_remarks(const struct process *process, struct fact *fact, const struct kernel_fault *fault,
                        struct lifetime allocation) {
  if (allocation.call && fact->key.stack != allocation.acquired_at)
    fact_remark(fact, ROLE_ACQUIRED, allocation.acquired_at, allocation.bytes);
  struct lifetime other =
      allocation_of(process, fault->other, fault->other_extent, fault->other_acquired_at, 0);
  enum role others_role = fault->flags & FAULT_WAS_COPIED ? ROLE_COPIED_FROM : ROLE_OTHER_BLOCK;
  if (other.call) fact_remark(fact, others_role, other.acquired_at, other.bytes);
  if (allocation.released_at && (fault->kind == FAULT_FREED_BLOCK || fault->kind == FAULT_ARGUMENT_FREED))
    fact_remark(fact, ROLE_RELEASED, allocation.released_at, 0);

  // These are located at their call site already.
  if (fault->kind == FAULT_UNWRITTEN_COPY || fault_is_in_argument(fault->kind)) return;
  bool is_ambiguous = fault->launches[1];
  for (size_t i = 0; i < FAULT_MOST_LAUNCHES; i++) {
    const struct call_site *launch = rangemap_get(&process->call_sites, fault->launches[i]);
    if (launch) fact_remark(fact, is_ambiguous ? ROLE_MAYBE_LAUNCHED : ROLE_LAUNCHED, launch->stack, 0);
  }
}

// A fault is located in its kernel, under the launch. One that belongs to no kernel or launch, such as memory
// that was never used, is located where its allocation was acquired.
static struct fact_key key_of(struct process *process, const struct kernel_fault_description *described,
                              struct lifetime allocation) {
  const struct kernel_fault *fault = &described->fault;
  struct fact_key key = {.call = allocation.call, .kind = FACT_IN_KERNEL, .variant = (uint8_t)fault->kind};
  if (allocation.call) key.type = allocation.call->type;
  const struct stack *origin = process->no_stack;
  const struct call_site *launch = rangemap_get(&process->call_sites, fault->launches[0]);
  if (launch) {
    key.call = launch->call;
    origin = launch->stack;
  } else if (allocation.call && !fault->site) {
    origin = allocation.acquired_at;
  }
  key.stack = stack_of(&process->history->code, described, origin);
  return key;
}

// A fact has the details of its first fault, and what any of its faults showed about the cause.
static void add_flags(struct kernel_fault *first, const struct kernel_fault *later) {
  first->flags |=
      later->flags & (FAULT_WAS_FATAL | FAULT_FITS_NO_ARRAY | FAULT_COVERS_OTHER | FAULT_IS_BRIEF);
  uint64_t doubts = FAULT_IS_UNSURE | FAULT_MAY_BE_SHIFTED; // one certain fault removes these
  first->flags &= later->flags | ~doubts;
}

bool kernel_faults_learn(struct process *process, const struct kernel_fault_description *described) {
  const struct kernel_fault *fault = &described->fault;
  if (!fault->kind || (!fault->count && !(fault->flags & FAULT_MAY_BE_SHIFTED))) return false;
  if (fault->kind >= FAULT_KIND_LIMIT) return process_needs_later_version(process);
  struct lifetime allocation =
      allocation_of(process, fault->block, fault->extent, fault->acquired_at, fault->released_at);
  if (fault->kind == FAULT_UNUSED && !allocation.call) return true;

  struct fact_key key = key_of(process, described, allocation);
  struct fact *fact = facts_add(&process->outcome->facts, key, fault->bytes * fault->count);
  fact->count += fault->count - 1;
  if (!fact->in_kernel) {
    fact->in_kernel = NEW(struct in_kernel);
    *fact->in_kernel = (struct in_kernel){.fault = *fault,
                                          .kernel = process_keep_text(process, described->kernel),
                                          .variable = process_keep_text(process, described->variable)};
  }
  add_flags(&fact->in_kernel->fault, fault);
  add_remarks(process, fact, fault, allocation);
  return true;
}
