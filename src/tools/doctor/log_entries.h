// The entries of cufile.log: "DD-MM-YYYY HH:MM:SS:MS [pid=N tid=N] LEVEL SOURCE:LINE MESSAGE".
#pragma once

#include "tools/doctor/log_lines.h"

// LEVEL_CHATTER is cuFile's INFO, DEBUG and TRACE.
enum log_level { LEVEL_CHATTER, LEVEL_NOTICE, LEVEL_WARNING, LEVEL_ERROR };

struct log_entry {
  const char *text;    // from the level on
  const char *message; // within that
  enum log_level level;
  uint32_t pid;  // 0 if it is lost
  uint64_t time; // milliseconds since 1970 on the writer's own clock, or 0 if it is lost
  uint64_t line;
  bool is_loose; // it has no header: its text is a whole line, and may be anything
};

// Calls `visit` for each entry in the line. One that has lost its header, or never had one, is marked
// `is_loose`.
void log_entries_split(const struct log_line *line, void (*visit)(struct log_entry *entry, void *context),
                       void *context);

// "2024-05-08 09:01:55.025", to be released with free(); NULL for 0.
char *log_time_text(uint64_t time);
