// Finds the instructions by which a kernel could order itself with other kernels or the host.
#pragma once

#include "inject/kernels/machine/isa/code.h"

// The enum flag_use bits of all the function's instructions.
uint32_t flag_uses_in_code(const struct code *code, bool is_kernel);
