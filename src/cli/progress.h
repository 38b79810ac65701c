// Shows on a terminal that a long analysis is getting on. One at a time.
#pragma once

#include "analyse/collect/kept.h"

// Nothing appears in the first second, or if standard error is no terminal. `reading` may be NULL.
void progress_begin(const struct reading_progress *reading);
void progress_say(const char *activity); // a constant
void progress_end(void);                 // wipes the line; may be repeated
