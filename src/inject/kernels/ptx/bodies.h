// Writes the body of the writer's function, with all its checks.
#pragma once

#include "inject/kernels/ptx/barriers.h"
#include "inject/kernels/ptx/writer.h"

void bodies_write(struct writer *writer, const struct barrier *barriers);
