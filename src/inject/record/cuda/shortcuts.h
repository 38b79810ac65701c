// Short ways round the recorder for the calls that programs make by the million, and whose success needs no
// event: kernel launches, and questions such as which device is current.
//
// The program's and the driver's work push our code out of the processor's caches, so every line that a call
// touches is a miss. The general way touches enough of them to add 3% to a launch-bound training step.
#pragma once

#include "inject/record/loader/binding.h"

// What to hand out for this binding, given the entry point that it would otherwise get.
void *shortcuts_choose(struct binding binding, void *general);
