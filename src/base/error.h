// A failure and its cause, in words for the user. A function that fails fills one in, and returns false or
// NULL.
#pragma once

#include <stdbool.h>

struct error {
  char message[1024];
};

// Always false, so that `return error_set(...)` reads well.
bool error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
