// Reads a text file as an editor on any system may have saved it.
#pragma once

#include "base/error.h"

#include <stddef.h>

// The content as UTF-8 with "\n" line ends and no byte-order mark, to be released with free(). NULL if the
// file cannot be read, is not text, or is larger than `limit` bytes.
char *text_file_read(const char *path, size_t limit, struct error *error);
