// The checker's way to the recorder, which loaded it. For any thread.
#pragma once

#include "inject/interface.h"

extern const struct recorder *recorder;

// Adds an entry to the report's `unchecked`, and a line to the log. It allocates nothing.
void report_unchecked(enum gap_reason reason, const char *what, const char *why);
