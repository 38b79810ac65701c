// One device's present table. Private to the model's handling of mappings.
#pragma once

#include "analyse/model/copyouts.h"
#include "analyse/model/holdings.h"
#include "analyse/model/spans.h"
#include "format/presence.h"

struct action;
struct process;

struct mapping {
  struct span span;
  struct presence presence;
  const struct call_kind *call;
  const struct stack *stack;
  const struct stack *parent; // where the structure that points to it was mapped
  struct variable variable;   // with no symbol, which is looked up only for a fact
  uint64_t pointer;           // the address of the pointer that was attached to it last, or 0
  uint32_t thread;
  uint16_t mode;  // of the event that made it
  uint8_t copies; // likewise
  bool is_descriptor;
  struct copyout_watch copyout;
  remark_list history;
  struct holding holding;
};

// A range that the table does not have, for a reason that is already known. What follows from that reason is
// not reported again.
struct explained_range {
  struct span span;
  // A stale, partial or missing mapping. NULL where the runtime claimed that the range is present although
  // nothing had mapped it, as it does when there is no device.
  struct fact *cause;
};

// A mapping that acc_shutdown removed.
struct shut_down_mapping {
  struct span span;
  const struct stack *mapped_at, *shut_down_at;
};

struct present_table {
  struct rangemap live;        // spans of struct mapping
  struct rangemap explained;   // spans of struct explained_range
  struct rangemap attachments; // by the pointer's address
  struct rangemap dangling;    // those of them whose target has been unmapped
  struct rangemap shut_down;   // spans of struct shut_down_mapping
};

// The table of the device that a mapping event names.
struct present_table *present_table_of(struct process *process, const struct action *action);
void present_table_clear(struct present_table *table);

void present_table_remove(struct present_table *table, struct mapping *mapping);

// It takes the place of any that it overlaps.
void present_table_explain(struct present_table *table, struct span span, struct fact *cause);
void present_table_forget_explained(struct present_table *table, struct explained_range *range);

// Whether the range, which may be NULL, has a cause of this kind.
static inline bool explained_by(const struct explained_range *range, enum fact_kind kind) {
  return range && range->cause && range->cause->key.kind == kind;
}

// Whether the runtime claimed that some of the span is present although nothing had mapped it.
bool present_table_was_misled(const struct present_table *table, struct span span);

// Whether the span lies in a global that is declared present on every device.
bool present_table_is_declared(const struct process *process, struct span span);

// The span is not in our table. True if that is no news, or cannot be held against the program. `role` is
// how the action bears on a stale mapping there: ROLE_USED_STALE or ROLE_UNMAPPED_LATE.
bool present_table_explains_absence(struct process *process, const struct action *action, struct span span,
                                    enum role role);

// The mapping that holds the whole span. If there is none, and the action needs one, that is a fact of this
// kind.
struct mapping *present_table_require(struct process *process, const struct action *action, struct span span,
                                      enum fact_kind kind);

// Remembers the table's mappings as removed by this shutdown, to explain a later use of one.
void present_table_note_shutdown(struct present_table *table, const struct stack *shutdown);
// Forgets that for a range which is mapped again, or whose host memory has gone.
void present_table_forget_shutdown(struct present_table *table, struct span span);

// Names the variable at `address` in the fact. A global that the runtime did not name goes by its symbol.
void present_table_name(struct process *process, struct fact *fact, struct variable variable,
                        uint64_t address);
// What a mapping event says of its variable.
struct variable present_table_name_of(const struct process *process, const struct action *action);
