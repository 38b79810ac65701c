// Judges a read of cells that are out of date on the reader's side.
#pragma once

#include "inject/watch/watch.h"

// `host` is the host's address for the access, which is of at most 8 bytes. It takes the lock.
void stale_reads_judge(struct access access, uintptr_t host);
