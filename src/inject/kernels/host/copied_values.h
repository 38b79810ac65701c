// Remembers into which allocations kernels have copied unwritten bytes. Such a copy is no fault, but leaves
// its target unwritten (ptx/tag_memory.h). Everything here needs the lock.
#pragma once

#include "format/kernel_fault.h"
#include "inject/kernels/shadow/log.h"

#include <stdbool.h>

// False, with nothing done, if the entry does not tell of such a copy.
bool copied_values_note(const struct log_entry *entry);

// Adds to a kernel's read of unwritten memory where that may have come from.
void copied_values_explain_read(struct kernel_fault *fault);
// Correct programs move half-filled buffers about and then fetch them. So this drops a fault of a copy to the
// host, by clearing its kind, or makes it unsure, if a kernel's copy may be why the bytes are unwritten.
void copied_values_excuse_copy(struct kernel_fault *fault);
