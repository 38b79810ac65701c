// Puts symbols into a kept recording, so that it can be reported when the binaries are gone.
#pragma once

#include "analyse/symbols/code.h"
#include "format/archive.h"

// `archive` is a struct archive_writer. An address that has not been symbolised adds nothing.
void kept_symbols_add(const struct address *address, void *archive);
