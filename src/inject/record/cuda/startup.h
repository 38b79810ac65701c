// Records how the program finds its driver, and hides what --driver and --hide-symbol take away.
// For any thread. Nothing here changes errno or what dlerror will say.
#pragma once

#include "format/startup.h"

#include <stdbool.h>
#include <stdint.h>

// Whether a look-up of this exported name must fail. If so, it adds to the look-up's flags.
bool startup_hides(const char *name, unsigned *flags);

// `slot` holds the return address of the program's call.
void startup_record_lookup(const uint64_t *slot, const char *name, unsigned flags);
void startup_record_step(const uint64_t *slot, enum start_step step, uint16_t status, uint64_t value,
                         const void *function);
