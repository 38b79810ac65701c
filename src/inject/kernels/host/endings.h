// The end of a context or of the process, when the last faults are collected and live allocations are judged.
#pragma once

// Sees that faults come out even if the program hangs, or exits without waiting. It needs the lock.
void endings_start_watching(void);
