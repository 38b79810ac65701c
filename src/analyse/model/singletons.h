// The resources whose handles were found in global or thread-local variables as the process exited.
#pragma once

#include "format/description.h"
#include "format/event.h"

struct process;

// For DESCRIBE_HANDLE_IN_VARIABLE. False if the record makes no sense.
bool singletons_learn_find(struct process *process, const struct description *description);
