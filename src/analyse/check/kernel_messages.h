// Words the faults that --kernels finds.
#pragma once

#include "analyse/check/checks.h"

// Gives the finding its message and its hint. Its fact must be a FACT_IN_KERNEL.
void kernel_messages_explain(struct finding *finding);
