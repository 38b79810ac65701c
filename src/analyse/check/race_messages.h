// The words of the findings about the order of streams.
#pragma once

#include "analyse/findings/findings.h"

void race_messages_explain(struct finding *finding);
void race_messages_explain_freed(struct finding *finding); // a graph's copy of host memory that is gone
