// Adds up a log's entries by cause, in bounded memory.
#pragma once

#include "tools/doctor/log_entries.h"
#include "tools/doctor/log_rules.h"

// The entries that have one cause.
struct log_group {
  enum log_cause cause;
  enum log_level level; // of an unknown message
  char *key;            // the word that tells it from others of its cause, or an unknown message's form
  struct words words;   // the first few that $ stood for
  uint64_t events;      // how often it happened; one event may write several lines
  uint64_t lines, processes;
  uint64_t first_line;
  uint64_t first_time, last_time; // as in struct log_entry
  char *sample;                   // its first entry
};

enum { LOG_GROUP_LIMIT = 256 };
struct log_summary {
  struct log_group groups[LOG_GROUP_LIMIT];
  size_t count;
  uint64_t lines, entries;
  uint64_t chatter;   // entries at the levels INFO, DEBUG and TRACE
  uint64_t ungrouped; // entries beyond the limits on groups
};

// Reads the whole file. `name` is for the error. The caller frees the summary in any case.
bool log_summarise(int file, const char *name, struct log_summary *summary, struct error *error);
void log_summary_free(struct log_summary *summary);
