#include "analyse/model/sections.h"

#include "analyse/model/present_table.h"
#include "analyse/model/process.h"

#include <stdlib.h>

enum { MOST_SECTIONS = 1 << 18 };

// Sections may overlap, but none that is kept holds another. So their ends are in the same order as their
// starts.
struct section {
  struct span span;
  const struct stack *stack;
  const struct call_kind *call;
  struct variable variable;
};

static struct section *at_or_above(const struct rangemap *sections, uint64_t address) {
  return rangemap_at_or_above(sections, address).value;
}

static struct section *below(const struct rangemap *sections, uint64_t address) {
  return address ? rangemap_at_or_below(sections, address - 1).value : NULL;
}

static void forget(struct rangemap *sections, const struct section *section) {
  free(rangemap_remove(sections, section->span.start));
}

void sections_note(struct process *process, const struct action *action) {
  struct rangemap *sections = &process->mappings.sections;
  const struct mapping_event *item = &action->event->mapping;
  struct span span = span_at(item->address, item->bytes);
  // The compiler chose these sizes, from types that an allocation need not fill.
  if (item->mode & (MAPPING_IMPLICIT | MAPPING_DESCRIPTOR)) return;
  const struct section *earlier = rangemap_at_or_below(sections, span.start).value;
  if (earlier && span_holds(earlier->span, span)) return;
  if (process_module_at(process, span.start)) return;

  for (;;) {
    const struct section *inner = at_or_above(sections, span.start);
    if (!inner || !span_holds(span, inner->span)) break;
    forget(sections, inner);
  }
  if (sections->count >= MOST_SECTIONS) return;
  struct section *section = NEW(struct section);
  *section = (struct section){span, action->stack, action->call, present_table_name_of(process, action)};
  rangemap_put(sections, span.start, section);
}

static void report_overrun(struct process *process, const struct section *section,
                           const struct host_loss *loss) {
  struct fact_key key = {.stack = section->stack,
                         .call = section->call,
                         .type = section->call->type,
                         .kind = FACT_PAST_HOST_ALLOCATION};
  struct fact *fact = facts_add(&process->outcome->facts, key, span_bytes(section->span));
  if (fact->count == 1)
    fact->details.range = (struct range_details){.offset = section->span.start - loss->start,
                                                 .bytes = span_bytes(section->span),
                                                 .allocation_bytes = loss->bytes};
  fact_name(fact, section->variable);
  fact_remark(fact, ROLE_FREED, loss->stack, loss->bytes);
}

void sections_check(struct process *process, const struct host_loss *loss) {
  struct rangemap *sections = &process->mappings.sections;
  struct span lost = span_at(loss->start, loss->bytes);
  if (!span_bytes(lost)) return;
  for (;;) {
    const struct section *section = below(sections, lost.end);
    if (!section || section->span.end <= lost.start) return;
    if (host_loss_is_whole_allocation(loss) && !span_holds(lost, section->span))
      report_overrun(process, section, loss);
    forget(sections, section);
  }
}
