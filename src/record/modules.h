// Tells the spool where each loaded object lies, so that addresses can be turned into source lines later.
#pragma once

// Describes the objects that the spool does not know yet. Needs spool_enter; may change errno.
void modules_describe_new(void);
