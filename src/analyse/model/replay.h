// Replays one process's records, in order, into a history.
#pragma once

#include "analyse/model/history.h"
#include "format/record.h"

struct process;

struct process *replay_begin(struct history *history);

// False at the first record that makes no sense, or that needs a later version. From then on records are
// ignored, and count as lost.
bool replay_records(struct process *process, struct record_span records);

// Whether the record that ends a recording has come.
bool replay_has_ended(const struct process *process);
// Whether it is a summary that was made while the process ran.
bool replay_is_unfinished_summary(const struct process *process);

// Once no more records will come: judges what the process still held. The result belongs to the history.
const struct process_history *replay_judge(struct process *process);

// Calls `visit` on each address in the process's stacks, and on the variables in its facts.
void replay_each_address(const struct process *process, void (*visit)(const struct address *, void *),
                         void *data);

void replay_free(struct process *process);
