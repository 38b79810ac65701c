// Tells the spool where each loaded object lies, so that addresses can be turned into source lines later.
#pragma once

#include <stdint.h>

// Describes the objects that the spool does not know yet. Needs spool_enter; may change errno.
void modules_describe_new(void);

// Notes each loaded runtime that is not understood, since a process that uses only those has no spool.
void modules_note_foreign_runtimes(void);

// Writes the objects that the log does not have yet into it. Does nothing without a log.
void modules_log_new(void);

// How many have been described so far.
uint32_t modules_described(void);
