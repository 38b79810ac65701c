// Reads kept recordings.
#pragma once

#include "base/error.h"
#include "model/history.h"

// `path` is a recording's folder or one file of it. Damage counts as lost events, and what is readable is
// kept. False if a file cannot be used at all; the others are still read.
bool kept_read(const char *path, struct history *history, struct error *error);
