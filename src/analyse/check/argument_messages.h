// Words the faults in the arguments of a library's call. format/faults.def names these functions.
#pragma once

#include "analyse/check/checks.h"

void explain_argument_outside(struct finding *finding);
void explain_argument_freed(struct finding *finding);
void explain_argument_no_block(struct finding *finding);
void explain_argument_unwritten(struct finding *finding);
