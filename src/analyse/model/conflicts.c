#include "analyse/model/conflicts.h"

#include "analyse/model/present_table.h"
#include "analyse/model/process.h"

// FACT_KIND_COUNT for a kind of conflict that only a later version finds.
static enum fact_kind fact_kind_of(const struct conflict_description *conflict) {
  switch (conflict->kind) {
  case CONFLICT_MISSING_UPDATE:
    return conflict->flags & CONFLICT_IS_SUSPECTED ? FACT_SUSPECTED_UPDATE : FACT_MISSING_UPDATE;
  case CONFLICT_WITH_HOST: return FACT_COPY_NOT_AWAITED;
  case CONFLICT_UNSET_READ: return FACT_UNSET_READ;
  case CONFLICT_OUTSIDE_SECTION: return FACT_OUTSIDE_SECTION;
  case CONFLICT_UNMAPPED_TARGET: return FACT_UNMAPPED_TARGET;
  default: return FACT_KIND_COUNT;
  }
}

static uint8_t variant_of(const struct conflict_description *conflict) {
  if (conflict->kind == CONFLICT_OUTSIDE_SECTION)
    return conflict->address < conflict->mapping_start ? BEFORE_SECTION : PAST_SECTION;
  return conflict->first.mode & ACCESS_BY_HOST ? STALE_ON_HOST : STALE_ON_DEVICE;
}

static struct watched_details details_of(const struct conflict_description *conflict) {
  struct watched_details details = {.stale_value = conflict->first.value,
                                    .fresh_value = conflict->second.value,
                                    .position = clause_position_from_number(conflict->position)};
  uint64_t size = conflict->element_bytes;
  if (!size || size > UINT8_MAX) return details;
  details.element_bytes = (uint8_t)size;
  bool can_be_counted = conflict->mapping_bytes && conflict->mapping_bytes / size <= UINT32_MAX;
  if (!can_be_counted || !conflict->stale_start) return details;
  details.element = (uint32_t)((conflict->address - conflict->mapping_start) / size);
  details.first_element = (uint32_t)((conflict->stale_start - conflict->mapping_start) / size);
  details.element_count = (uint32_t)(conflict->bytes / size);
  return details;
}

static void remark_if_known(struct fact *fact, enum role role, const struct stack *stack, uint64_t bytes) {
  if (stack->depth) fact_remark(fact, role, stack, bytes);
}

bool conflicts_learn(struct process *process, const struct conflict_description *conflict) {
  enum fact_kind kind = fact_kind_of(conflict);
  if (kind == FACT_KIND_COUNT) return process_needs_later_version(process);
  const struct stack *access = process_stack(process, conflict->first.stack);
  const struct stack *other = process_stack(process, conflict->second.stack);
  const struct stack *map = process_stack(process, conflict->map_stack);
  const struct stack *unmap = process_stack(process, conflict->unmap_stack);
  const struct stack *overwrite = process_stack(process, conflict->copy_stack);
  if (!access || !other || !map || !unmap || !overwrite) return false;

  // A copy that was not awaited is located at its directive, and all else at the access.
  bool is_copy = kind == FACT_COPY_NOT_AWAITED;
  struct fact_key key = {
      .stack = is_copy ? other : access,
      .type = &handle_types[conflict->flags & CONFLICT_IN_OPENMP ? TYPE_OMP_MAPPING : TYPE_ACC_MAPPING],
      .kind = kind,
      .variant = variant_of(conflict)};
  struct fact *fact = facts_add(&process->outcome->facts, key, conflict->bytes);
  if (fact->count == 1) fact->details.watched = details_of(conflict);
  if (is_copy)
    remark_if_known(fact, ROLE_READ_TOO_EARLY, access, conflict->bytes);
  else
    remark_if_known(fact, ROLE_WRITTEN, other, conflict->bytes);
  remark_if_known(fact, conflict->remedy == REMEDY_UPDATE_HOST ? ROLE_OLDER_SENT : ROLE_OLDER_FETCHED,
                  overwrite, conflict->bytes);
  remark_if_known(fact, kind == FACT_SUSPECTED_UPDATE ? ROLE_MAPPED : ROLE_ACCESSED_MAPPING, map,
                  conflict->mapping_bytes);
  if (!is_copy && kind != FACT_UNSET_READ)
    remark_if_known(fact, ROLE_DISCARDED, unmap, conflict->mapping_bytes);
  struct variable variable = {.name = process_keep_optional_text(process, conflict->variable)};
  present_table_name(process, fact, variable, conflict->mapping_start);
  return true;
}
