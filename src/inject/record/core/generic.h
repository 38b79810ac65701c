// The steps that most handlers share.
#pragma once

#include "inject/record/core/call.h"

// After a real call that succeeded, records that it acquired its handle in the current context.
void generic_record_acquisition(struct call *call, uint64_t bytes);
