// Finds a copyout that copies nothing because the data has another reference, where the result that it was
// meant to fetch is then lost. Private to the model's handling of mappings.
#pragma once

#include "analyse/model/facts.h"

struct action;
struct mapping;
struct process;

// Each mapping has one. It starts zeroed.
struct copyout_watch {
  bool may_hold_result;  // the device has used the data since it was last copied
  uint32_t open_regions; // LLVM's data regions that will copy it out, whose ends look like `exit data`
  struct {
    const struct stack *stack; // NULL if there is none
    const struct call_kind *call;
    struct variable variable;
    uint64_t bytes;
  } skipped; // the latest copyout that left such a result on the device
};

// For a map or an update of the mapping, including the map that made it.
void copyouts_note_use(struct mapping *mapping, const struct action *action);
// For an unmap of it, before the mapping is removed.
void copyouts_note_unmap(struct process *process, struct mapping *mapping, const struct action *action,
                         bool is_last);
// For a mapping that is still there when its process or its device ends.
void copyouts_note_end(struct process *process, const struct mapping *mapping);
