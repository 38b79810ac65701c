#include "analyse/model/attachments.h"

#include "analyse/model/process.h"

#include <stdlib.h>

struct attachment {
  uint64_t count, target; // the start of the mapping that it points into, or 0
  const struct stack *attached_at, *target_unmapped_at;
};

static void report_dangling(struct process *process, const struct step *step,
                            const struct attachment *attachment) {
  struct fact *fact = process_fact(process, FACT_DANGLING_POINTER, step, step->call->type, 0);
  fact_remark(fact, ROLE_ATTACHED, attachment->attached_at, 0);
  fact_remark(fact, ROLE_TARGET_UNMAPPED, attachment->target_unmapped_at, 0);
}

static void stop_dangling(struct present_table *table, uint64_t pointer, struct attachment *attachment) {
  attachment->target_unmapped_at = NULL;
  rangemap_remove(&table->dangling, pointer);
}

void attachments_attach(struct process *process, const struct step *step) {
  struct present_table *table = present_table_of(process, step);
  uint64_t pointer = step->event->handle, address = step->event->bytes;
  struct mapping *parent =
      present_table_require(process, step, span_at(pointer, sizeof(void *)), FACT_ABSENT_FOR_ATTACH);
  if (!parent || !address) return;
  struct mapping *member = present_table_require(process, step, span_at(address, 1), FACT_ABSENT_FOR_ATTACH);
  if (member && member != parent && !parent->is_descriptor) member->parent = parent->stack;
  if (step->event->detail & MAPPING_IF_PRESENT) return; // OpenMP sets the pointer, and counts nothing

  struct attachment *attachment = rangemap_get(&table->attachments, pointer);
  if (!attachment) rangemap_put(&table->attachments, pointer, attachment = NEW(struct attachment));
  stop_dangling(table, pointer, attachment);
  *attachment =
      (struct attachment){attachment->count + 1, member ? member->span.start : 0, step->stack, NULL};
  if (member && member != parent) member->pointer = pointer;
}

void attachments_detach(struct process *process, const struct step *step) {
  struct present_table *table = present_table_of(process, step);
  present_table_require(process, step, span_at(step->event->handle, sizeof(void *)), FACT_ABSENT_FOR_ATTACH);
  struct attachment *attachment = rangemap_get(&table->attachments, step->event->handle);
  if (!attachment || (--attachment->count && !(step->event->detail & MAPPING_FINALIZE))) return;
  stop_dangling(table, step->event->handle, attachment);
  free(rangemap_remove(&table->attachments, step->event->handle));
}

void attachments_forget(struct present_table *table, const struct mapping *mapping,
                        const struct stack *stack) {
  struct attachment *inward = mapping->pointer ? rangemap_get(&table->attachments, mapping->pointer) : NULL;
  if (inward && stack && inward->target == mapping->span.start) {
    inward->target_unmapped_at = stack;
    rangemap_put(&table->dangling, mapping->pointer, inward);
  }
  for (struct rangemap_entry own;
       (own = rangemap_at_or_above(&table->attachments, mapping->span.start)).value &&
       own.key < mapping->span.end;) {
    stop_dangling(table, own.key, own.value);
    free(rangemap_remove(&table->attachments, own.key));
  }
}

// The same construct may yet attach the pointer anew, so the verdict waits until all its items are in.
void attachments_note_use(struct process *process, const struct step *step, struct present_table *table) {
  struct span used = span_at(step->event->handle, step->event->bytes);
  struct rangemap_entry pointer = rangemap_at_or_above(&table->dangling, used.start);
  if (pointer.value && pointer.key < used.end)
    *LIST_ADD(process->mappings.uses) = (struct pointer_use){table, pointer.key, step->event->thread};
}

void attachments_check_uses(struct process *process, const struct step *step) {
  size_t kept = 0;
  LIST_EACH (use, process->mappings.uses) {
    const struct attachment *attachment = rangemap_get(&use->table->dangling, use->pointer);
    if (use->thread != step->event->thread)
      process->mappings.uses.items[kept++] = *use;
    else if (attachment)
      report_dangling(process, step, attachment);
  }
  process->mappings.uses.count = kept;
}
