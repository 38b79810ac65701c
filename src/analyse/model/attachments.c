#include "analyse/model/attachments.h"

#include "analyse/model/process.h"

#include <stdlib.h>

struct attachment {
  uint64_t count;
  uint64_t target; // the start of the mapping that it points into, or 0
  const struct stack *attached_at;
  const struct stack *target_unmapped_at; // NULL unless it dangles
};

static void remove_attachment(struct present_table *table, uint64_t pointer) {
  rangemap_remove(&table->dangling, pointer);
  free(rangemap_remove(&table->attachments, pointer));
}

// Attaching and detaching need the pointer itself on the device. This gives the mapping that holds it, or
// NULL.
static struct mapping *require_pointer(struct process *process, const struct action *action) {
  struct span pointer = span_at(action->event->mapping.address, sizeof(void *));
  return present_table_require(process, action, pointer, FACT_ABSENT_FOR_ATTACH);
}

void attachments_attach(struct process *process, const struct action *action) {
  struct present_table *table = present_table_of(process, action);
  const struct mapping_event *item = &action->event->mapping;
  struct mapping *parent = require_pointer(process, action);
  if (!parent || !item->target) return;
  struct mapping *member =
      present_table_require(process, action, span_at(item->target, 1), FACT_ABSENT_FOR_ATTACH);
  bool is_separate = member && member != parent;
  if (is_separate && !parent->is_descriptor) member->parent = parent->stack;
  if (item->mode & MAPPING_IF_PRESENT) return; // OpenMP sets the pointer, and counts nothing

  struct attachment *attachment = rangemap_get(&table->attachments, item->address);
  if (!attachment) {
    attachment = NEW(struct attachment);
    rangemap_put(&table->attachments, item->address, attachment);
  }
  rangemap_remove(&table->dangling, item->address);
  attachment->count++;
  attachment->target = member ? member->span.start : 0;
  attachment->attached_at = action->stack;
  attachment->target_unmapped_at = NULL;
  if (is_separate) member->pointer = item->address;
}

void attachments_detach(struct process *process, const struct action *action) {
  struct present_table *table = present_table_of(process, action);
  const struct mapping_event *item = &action->event->mapping;
  require_pointer(process, action);
  struct attachment *attachment = rangemap_get(&table->attachments, item->address);
  if (!attachment) return;
  attachment->count--;
  if (!attachment->count || (item->mode & MAPPING_FINALIZE)) remove_attachment(table, item->address);
}

void attachments_forget(struct present_table *table, const struct mapping *mapping,
                        const struct stack *stack) {
  // A pointer that is attached to the mapping now dangles.
  struct attachment *inward = mapping->pointer ? rangemap_get(&table->attachments, mapping->pointer) : NULL;
  if (inward && stack && inward->target == mapping->span.start) {
    inward->target_unmapped_at = stack;
    rangemap_put(&table->dangling, mapping->pointer, inward);
  }
  // The pointers that lie in the mapping go with it.
  for (;;) {
    struct rangemap_entry own = rangemap_at_or_above(&table->attachments, mapping->span.start);
    if (!own.value || own.key >= mapping->span.end) return;
    remove_attachment(table, own.key);
  }
}

// The same construct may yet attach the pointer anew, so the verdict waits until all its items are in.
void attachments_note_use(struct process *process, const struct action *action, struct present_table *table) {
  const struct event *event = action->event;
  struct span used = span_at(event->mapping.address, event->mapping.bytes);
  struct rangemap_entry pointer = rangemap_at_or_above(&table->dangling, used.start);
  if (pointer.value && pointer.key < used.end)
    *LIST_ADD(process->mappings.uses) = (struct pointer_use){table, pointer.key, event->thread};
}

static void check_use(struct process *process, const struct action *action, const struct pointer_use *use) {
  const struct attachment *dangling = rangemap_get(&use->table->dangling, use->pointer);
  if (!dangling) return;
  struct fact *fact = process_fact(process, FACT_DANGLING_POINTER, action, action->call->type, 0);
  fact_remark(fact, ROLE_ATTACHED, dangling->attached_at, 0);
  fact_remark(fact, ROLE_TARGET_UNMAPPED, dangling->target_unmapped_at, 0);
}

void attachments_check_uses(struct process *process, const struct action *action) {
  size_t kept = 0;
  LIST_EACH (use, process->mappings.uses) {
    if (use->thread == action->event->thread)
      check_use(process, action, use);
    else
      process->mappings.uses.items[kept++] = *use;
  }
  process->mappings.uses.count = kept;
}
