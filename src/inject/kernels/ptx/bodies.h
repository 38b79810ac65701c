// Writes the body of a function, with all its checks.
#pragma once

#include "inject/kernels/ptx/writer.h"

// The function is the writer's, and its header has been written.
void bodies_write(struct writer *writer);
