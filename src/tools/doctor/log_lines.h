// Streams a log as people hand it over, and gives tidy lines: UTF-8, with single spaces, and without the
// colours, invisible marks and Markdown escapes that pasting adds. It takes the same memory for any input.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define LOG_ENTRY_MARK "[pid="
enum { LOG_TIME_LENGTH = sizeof "31-12-2024 23:59:59:999 " - 1 }; // at most; it comes before the mark

struct log_line {
  char *text; // not empty; the visitor may change it
  size_t length;
  uint64_t number; // a very long line comes in pieces, cut between entries
  bool in_binary;  // the input is not plain text
};

// `name` is for the error.
bool log_lines_read(int file, const char *name, void (*visit)(const struct log_line *line, void *context),
                    void *context, struct error *error);
