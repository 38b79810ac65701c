// A run of bytes that something else owns. It need not end with a zero.
#pragma once

#include <stddef.h>

struct slice {
  const char *text;
  size_t length;
};
#define SLICE_FORMAT(slice) (int)(slice).length, (slice).text // for "%.*s"
