// Some faults look like an ordinary overrun or read, and have another cause. Each is undefined behaviour that
// a program may get away with, so its author needs to be told what to change.
#pragma once

#include "analyse/check/checks.h"

// Adds such a cause to the hint of a finding that kernel_messages_explain has explained.
void kernel_causes_add_to_hint(struct finding *finding);
