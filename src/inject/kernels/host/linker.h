// Links an image's machine code with the driver's linker. For any thread, without the lock.
#pragma once

#include "inject/kernels/host/assembler.h"
#include "inject/kernels/host/sources.h"

// The assemblies stand in for the parts that are PTX, in the same order. The result's bytes are NULL on
// failure.
struct unit_code linker_link(const struct sources *sources, const struct assembly *assemblies,
                             struct error *error);
