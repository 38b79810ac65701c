// The resources whose handles were found in global or thread-local variables as the process exited.
#pragma once

#include "format/variable_find.h"

#include <stdbool.h>

struct process;

// For DESCRIBE_HANDLE_IN_VARIABLE. False if the record makes no sense.
bool singletons_learn_find(struct process *process, const struct variable_find *find);
