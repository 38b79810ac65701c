// The structured regions that a thread is inside. GCC's call at a region's end has no arguments, so what
// must then be undone is kept from its start.
#pragma once

#include "inject/record/offload/offload.h"

void regions_open(const struct construct *construct);
// Adds an EVENT_UNMAP or an EVENT_DETACH to what the innermost region will record when it closes.
void regions_add(enum record_type type, struct item item);
void regions_close(struct call *call, bool is_async);
