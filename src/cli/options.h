// The command line, parsed.
#pragma once

#include "base/error.h"
#include "check/findings.h"
#include "format/spool.h"

enum command { COMMAND_RUN, COMMAND_REPORT, COMMAND_DOCTOR, COMMAND_HELP, COMMAND_VERSION };

struct options {
  enum command command;
  char **operands; // the program and its arguments, the recordings, or what to examine; ends with NULL
  const char *output, *json, *generated_suppressions;
  LIST(const char *) suppressions;
  LIST(const char *) wrappers;                // ends with NULL
  unsigned failing_severities, failing_kinds; // a bit for each
  uint32_t run_options;
  char *kernel_filter;                   // globs, each ended by a line break; or NULL
  char *hidden_symbols, *steps, *scopes; // likewise
  LIST(struct pool_function) pool_functions;
  uint64_t size_limit; // of a kept recording; 0 unless it was given
  unsigned driver;     // the CUDA release given to --driver, or 0
  unsigned timeout;    // of the probe, in seconds
  LIST(const char *) storage;
  bool allow_unchecked, show_notes, debuginfod;
};

extern const char options_usage[];

// The options point into `argv`.
bool options_parse(struct options *options, int argc, char **argv, struct error *error);
// Whether --fail-on counts this finding.
bool options_fail_on(const struct options *options, const struct finding *finding);
void options_free(struct options *options);
