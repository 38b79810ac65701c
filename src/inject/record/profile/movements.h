// Under --profile, records each copy that a data clause or a mapping routine makes on a device, and whether
// its data had changed. For any thread; nothing here changes errno.
#pragma once

#include "inject/record/offload/offload.h"

// For an item that does copy, before its call returns. A copy to the host waits in the call's stopwatch.
void movements_add(const struct construct *construct, enum record_type type,
                   const struct mapping_event *item);

// Records and releases the copies that have waited, now that their data is on the host.
void movements_finish(struct awaited_copies *awaited);
