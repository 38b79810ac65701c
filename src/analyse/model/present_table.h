// One device's present table. Private to the model's handling of mappings.
#pragma once

#include "analyse/model/holdings.h"
#include "analyse/model/spans.h"
#include "format/presence.h"

struct process;
struct step;

struct mapping {
  struct span span;
  struct presence presence;
  const struct call_kind *call;
  const struct stack *stack;
  const struct stack *parent; // where the structure that points to it was mapped
  const char *name;           // from the runtime, or NULL
  uint64_t pointer;           // the address of the pointer that was attached to it last, or 0
  uint32_t thread;
  uint16_t mode; // of the event that made it
  bool is_descriptor;
  remark_list history;
  struct holding holding;
};

// A range whose trouble is already known, so that what follows from it is not reported again.
struct ghost {
  struct span span;
  struct fact
      *cause; // a stale, partial or missing mapping; NULL where the runtime only claimed that it is present
};

struct present_table {
  struct rangemap live, ghosts; // spans
  struct rangemap attachments;  // by the pointer's address
  struct rangemap dangling;     // those of them whose target has been unmapped
};

struct present_table *present_table_of(struct process *process, const struct step *step);
void present_table_clear(struct present_table *table);

void present_table_remove(struct present_table *table, struct mapping *mapping);
void present_table_add_ghost(struct present_table *table, struct span span, struct fact *cause);
static inline bool ghost_is_stale(const struct ghost *ghost) {
  return ghost && ghost->cause && ghost->cause->key.kind == FACT_STALE;
}

// Whether the runtime claimed that some of the span is present although nothing had mapped it.
bool present_table_was_misled(const struct present_table *table, struct span span);

// Whether the span lies in a global that is declared present on every device.
bool present_table_is_declared(const struct process *process, struct span span);

// The span is not in our table. True if that is no news, or cannot be held against the program. `role` is
// how the step bears on a stale mapping there.
bool present_table_explains_absence(struct process *process, const struct step *step, struct span span,
                                    enum role role);

// The mapping that holds the whole span. If there is none, and the step needs one, that is a fact of this
// kind.
struct mapping *present_table_require(struct process *process, const struct step *step, struct span span,
                                      enum fact_kind kind);

// Names the variable at `address` in the fact, if the runtime or the module's symbols can.
void present_table_name(struct process *process, struct fact *fact, const char *name, uint64_t address);
const char *present_table_name_of(const struct process *process, const struct step *step);
