// Writes a summary of a process: all that the checks need, in a space that depends on how many different
// stacks it had and not on how long it ran. A recording that outgrows its limit is replaced by one.
#pragma once

#include "analyse/model/replay.h"
#include "format/archive.h"

// The process must have been judged.
void summary_write(const struct process *process, struct archive_writer *archive);
