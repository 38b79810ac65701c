// A short way round the recorder for kernel launches, the one call that programs make by the million.
//
// The driver's own work pushes our code out of the processor's caches, so every line that a launch touches
// is a miss. The general way touches enough of them to add 4% to a launch.
#pragma once

#include "record/binding.h"

// What to hand out for this binding, given the entry point that it would otherwise get.
void *launches_shorten(struct binding binding, void *general);
