#include "analyse/model/singletons.h"

#include "analyse/model/process.h"

// Of those that share a handle, the one that was stored in this variable, or else the latest.
static struct resource *holder_among(struct resource *latest, uint64_t address) {
  for (struct resource *resource = latest; resource; resource = resource->beneath)
    if (resource->variable == address) return resource;
  return latest;
}

// A variable that received an earlier resource still has its handle, which has since been given out again.
// The recorder gives all finds that are FOUND_WHERE_STORED before the others.
static bool is_dangling(struct resources *resources, const struct resource *resource,
                        const struct variable_find *find) {
  if ((find->flags & FOUND_WHERE_STORED) && resource->variable && resource->variable != find->address)
    rangemap_put(&resources->dangling, find->address, resources);
  return rangemap_get(&resources->dangling, find->address);
}

static struct variable variable_of(struct process *process, const struct loaded_module *loaded,
                                   const struct variable_find *find) {
  uint64_t offset = find->address - loaded->bias;
  if (find->flags & FOUND_IN_THREAD_LOCAL) offset = THREAD_LOCAL_BIT | find->offset;
  return (struct variable){.symbol = code_variable(&process->history->code, loaded->module, offset, 0)};
}

bool singletons_learn_find(struct process *process, const struct variable_find *find) {
  const struct call_kind *call = process_call(process, find->call);
  if (!call || !call->type) return false;
  struct resource *latest = resources_find(process, call, find->handle, find->context);
  struct resource *resource = holder_among(latest, find->address);
  const struct loaded_module *loaded = process_module_at(process, find->module);
  if (!resource || resource->excused || !loaded || is_dangling(&process->resources, resource, find))
    return true;

  uint8_t flags = (uint8_t)(find->flags % FOUND_FLAG_COMBINATIONS);
  struct fact_key key = {.stack = resource->stack,
                         .call = resource->call,
                         .type = resource->call->type,
                         .kind = FACT_IN_VARIABLE,
                         .variant = flags};
  struct fact *fact = facts_add(&process->outcome->facts, key, 0);
  if (resource->ways_found & 1u << flags) fact->count--; // the same resource, in a second variable
  resource->ways_found |= 1u << flags;
  fact->details.in_variable.times_acquired = holdings_made_by(&process->holdings, resource->stack, key.type);
  fact_name(fact, variable_of(process, loaded, find));
  return true;
}
