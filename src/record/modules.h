// Tells the spool where each loaded object lies, so that addresses can be turned into source lines later.
#pragma once

#include <stdint.h>

// Describes the objects that the spool does not know yet. Needs spool_enter; may change errno.
void modules_describe_new(void);

// How many have been described so far.
uint32_t modules_described(void);
