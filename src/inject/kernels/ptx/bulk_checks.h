// Writes the checks of a bulk copy (bulk_copies.h): the first and the last byte of each side.
//
// A copy with a faulty target is dropped, and so is one whose source could trap. Its barrier is then told
// that the bytes have arrived, so that no thread waits for ever.
#pragma once

#include "inject/kernels/ptx/writer.h"

// Writes the instruction too. There is an access for each side but the global one of a tensor's copy.
void bulk_checks_write(struct writer *writer, struct accesses sides);
