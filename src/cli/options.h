// The options, from the command line and from the project's file.
#pragma once

#include "analyse/findings/findings.h"
#include "base/error.h"
#include "cli/config_file.h"
#include "format/spool.h"

enum command {
  COMMAND_RUN,
  COMMAND_REPORT,
  COMMAND_DIFF,
  COMMAND_DOCTOR,
  COMMAND_FLAGS,
  COMMAND_VALIDATE,
  COMMAND_EXPLAIN,
  COMMAND_HELP,
  COMMAND_VERSION,
  COMMAND_COMPLETE,
  COMMAND_COUNT
};

// What is written besides the text report.
enum output_file {
  FILE_JSON,
  FILE_HTML,
  FILE_SARIF,
  FILE_JUNIT,
  FILE_MARKDOWN,
  FILE_TRACE,
  FILE_SUPPRESSIONS,
  FILE_LOG,
  FILE_COUNT
};

// How the text report gives the findings.
enum text_format { FORMAT_TEXT, FORMAT_GCC, FORMAT_GITHUB };

struct options {
  enum command command;
  char **operands;        // the program and its arguments, the recordings, or what to examine; ends with NULL
  bool has_separator;     // a "--" came before the operands
  const char *help_topic; // or NULL
  enum text_format format;
  const char *output; // the folder of -o, or NULL
  const char *baseline;
  const char *files[FILE_COUNT];   // NULL where none was asked for; "-" is standard output
  bool is_from_config[FILE_COUNT]; // the project's file named it, and not the user
  LIST(const char *) suppressions;
  LIST(const char *) wrappers; // ends with NULL
  struct failing failing;
  enum instrument_choice instrument;
  uint32_t run_options;                                      // a set of enum run_options
  char *kernel_filter;                                       // globs, each ended by a line break; or NULL
  char *kernel_exclusions, *hidden_symbols, *steps, *scopes; // likewise
  unsigned assembler_seconds, assembler_megabytes;           // from the environment, or 0
  LIST(struct pool_function) pool_functions;
  uint64_t size_limit; // of a kept recording; 0 unless it was given
  unsigned driver;     // the CUDA release given to --driver, or 0
  unsigned timeout;    // of the probe, in seconds
  LIST(const char *) storage;
  bool allow_unchecked, show_notes, show_arguments, force, debuginfod, profile, quiet;
  bool init, dry_run, fresh; // of a validation
  unsigned jobs;             // likewise; 0 unless it was given
  const char *base_url;      // likewise; NULL unless it was given
  const char *config_name;   // what --config was given, or NULL
  bool no_config;
  struct config_file config;
  struct words owned; // values that are in neither `argv` nor that file
};

// Reads the command line, and then the project's file. The options point into `argv`.
bool options_parse(struct options *options, int argc, char **argv, struct error *error);
// How many of the files go to standard output. The text report then keeps out of it.
size_t options_count_standard_output(const struct options *options);
void options_free(struct options *options);
