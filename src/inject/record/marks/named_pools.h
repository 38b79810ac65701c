// The pools whose functions --pool names. References to those are redirected through the recorder.
#pragma once

#include "inject/record/core/entry.h"

#include <stdbool.h>

// Whether --pool names this symbol. It uses no lock.
bool named_pools_want(const char *symbol);

// What to call in place of `real`, the function of that symbol: itself if there is no room for another.
void *named_pools_hook(const char *symbol, void *real);

// For entry.S.
uint64_t named_pools_intercept(struct call_frame *frame, uint32_t index);
