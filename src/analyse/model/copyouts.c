#include "analyse/model/copyouts.h"

#include "analyse/model/present_table.h"
#include "analyse/model/process.h"

void copyouts_note_use(struct mapping *mapping, const struct action *action) {
  struct copyout_watch *watch = &mapping->copyout;
  const struct mapping_event *item = &action->event->mapping;
  if (item->mode & (MAPPING_DESCRIPTOR | MAPPING_UNCOUNTED)) return;
  bool is_map = action->event->head.type == EVENT_MAP;
  if (is_map && (item->copies & COPIES_TO_HOST) && !(item->mode & MAPPING_SCOPED)) watch->open_regions++;

  // What is required and not copied is an address for `use_device`, which a library may write through.
  bool device_uses_it = (item->mode & MAPPING_COMPUTES) || (!is_map && !item->copies);
  bool is_update = !is_map && item->copies;
  if (!device_uses_it && !is_update) return;
  watch->may_hold_result = device_uses_it;
  // A result that the device goes on to use may be meant to stay there, as when a routine that can also run
  // by itself is called inside a data region.
  watch->skipped.stack = NULL;
}

// `discarded_at` is NULL if the mapping was never removed.
static void report_skipped(struct process *process, const struct mapping *mapping,
                           const struct stack *discarded_at) {
  const struct copyout_watch *watch = &mapping->copyout;
  // Whoever created the data with no copy either way meant it for the device alone. A routine that copies out
  // when it is called by itself is then rightly overruled.
  if (!watch->skipped.stack || !mapping->copies) return;
  struct fact_key key = {.stack = watch->skipped.stack,
                         .call = watch->skipped.call,
                         .type = watch->skipped.call->type,
                         .kind = FACT_COPYOUT_SKIPPED};
  struct fact *fact = facts_add(&process->outcome->facts, key, watch->skipped.bytes);
  present_table_name(process, fact, watch->skipped.variable, mapping->span.start);
  fact_remark(fact, ROLE_MAPPED, mapping->stack, span_bytes(mapping->span));
  LIST_EACH (remark, mapping->history)
    if (remark->role == ROLE_MAPPED_AGAIN) remarks_add(&fact->remarks, *remark);
  if (discarded_at) fact_remark(fact, ROLE_DISCARDED, discarded_at, span_bytes(mapping->span));
}

void copyouts_note_unmap(struct process *process, struct mapping *mapping, const struct action *action,
                         bool is_last) {
  struct copyout_watch *watch = &mapping->copyout;
  const struct mapping_event *item = &action->event->mapping;
  if (!(item->copies & COPIES_TO_HOST)) {
    if (is_last) report_skipped(process, mapping, action->stack);
    return;
  }
  // A member is copied with its structure, and a runtime whose directives go unseen has counts of its own.
  bool count_is_unknown = item->mode & (MAPPING_UNCOUNTED | MAPPING_UNSEEN_DIRECTIVES);
  bool ends_region = item->mode & MAPPING_SCOPED;
  if (!ends_region && !count_is_unknown && watch->open_regions) {
    watch->open_regions--;
    ends_region = true;
  }
  if (is_last || count_is_unknown || (item->copies & COPIES_ALWAYS)) {
    watch->may_hold_result = false;
    watch->skipped.stack = NULL;
  } else if (watch->may_hold_result && !ends_region) {
    watch->skipped.stack = action->stack;
    watch->skipped.call = action->call;
    watch->skipped.variable = present_table_name_of(process, action);
    watch->skipped.bytes = item->bytes;
  }
}

void copyouts_note_end(struct process *process, const struct mapping *mapping) {
  report_skipped(process, mapping, NULL);
}
