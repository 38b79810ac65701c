// Finds the instructions by which a kernel could order itself with other kernels or the host.
#pragma once

#include "inject/kernels/ptx/analysis.h"

// The enum flag_use bits of one statement of the function.
uint32_t flag_uses_of(const struct analysis *analysis, const struct function *function,
                      const struct statement *statement);
