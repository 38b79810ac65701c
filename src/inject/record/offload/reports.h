// Hears of mappings from runtimes whose directives we cannot read, through acc_prof and OMPT.
//
// Those interfaces tell when a mapping is really made or removed, but nothing of counts. What happens inside
// a call that we intercept is on record already, and is not counted again.
#pragma once

#include "inject/record/core/call.h"

// Subscribes, once, to the OpenACC runtime that `call` goes to.
void reports_subscribe_openacc(const struct call *call);

// Whether that runtime has reported a mapping yet. Without a device it never does.
bool reports_have_come(void);
