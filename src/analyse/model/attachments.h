// Pointers on the device that have been set to point to other mapped data, and how often each was.
#pragma once

#include "analyse/model/present_table.h"

void attachments_attach(struct process *process, const struct action *action);
void attachments_detach(struct process *process, const struct action *action);

// Call before a mapping leaves the table. `stack` is where it was unmapped, or NULL if it went stale.
void attachments_forget(struct present_table *table, const struct mapping *mapping,
                        const struct stack *stack);

// Call the first for each present item of a compute construct, and the second for the construct itself.
void attachments_note_use(struct process *process, const struct action *action, struct present_table *table);
void attachments_check_uses(struct process *process, const struct action *action);
