#include "inject/kernels/host/copied_values.h"

#include "inject/kernels/host/allocations.h"
#include "inject/kernels/host/images.h"

#include <stdlib.h>

// An allocation into which a kernel has copied unwritten bytes.
struct target {
  uint64_t made_at;    // tells it from a later allocation at the same address
  struct range source; // the allocation that the bytes came from; empty if that is not known
};

// By start. The log has only the first copy that each instruction makes, so there may be others.
static struct rangemap targets;

static const struct target *target_at(uint64_t address) {
  const struct allocation *allocation = allocations_at(address);
  if (!allocation) return NULL;
  const struct target *target = rangemap_get(&targets, allocation->start);
  return target && target->made_at == allocation->made_at ? target : NULL;
}

// A copy is logged as an unwritten value at the site of a store. Its extent is the source's address.
bool copied_values_note(const struct log_entry *entry) {
  if (!entry->key || log_key_code(entry->key) != FAULT_CODE_UNWRITTEN) return false;
  const struct manifest_site *site = images_find_site(log_key_site(entry->key)).site;
  if (!site || !(site->how & HOW_WRITES) || !(site->how & HOW_FOLLOWED)) return false;

  const struct allocation *allocation = allocations_at(entry->address);
  if (!allocation) return true;
  const struct allocation *source = allocations_at(entry->extent);
  struct target *target = NEW(struct target);
  target->made_at = allocation->made_at;
  if (source && source != allocation) target->source = allocation_range(source);
  free(rangemap_put(&targets, allocation->start, target));
  return true;
}

void copied_values_explain_read(struct kernel_fault *fault) {
  const struct target *target = target_at(fault->block);
  if (!target) return;
  fault->flags |= FAULT_WAS_COPIED;
  fault->other = target->source.start;
  fault->other_extent = target->source.end - target->source.start;
}

void copied_values_excuse_copy(struct kernel_fault *fault) {
  if (target_at(fault->block))
    fault->kind = 0;
  else if (targets.count)
    fault->flags |= FAULT_IS_UNSURE;
}
