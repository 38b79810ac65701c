// The commands. Each returns the exit status. This layer alone prints and exits.
#pragma once

#include "analyse/findings/suppressions.h"
#include "cli/options.h"
#include "cli/trace_file.h"

#include <stdio.h>

// What the user asked for, with the files that that names.
struct request {
  const struct options *options;
  struct outputs outputs;
  struct suppressions suppressions;
  json_t *baseline; // or NULL
  struct trace_file trace;
  bool writes_text_only; // for a rank that reports on itself, and leaves the files to its job's report
  uint64_t rank_began;   // by timing_now, for a rank whose report has only part of its job
};

int command_run(struct request *request);
int command_report(struct request *request);
int command_diff(struct request *request);
int command_doctor(struct request *request);
int command_explain(struct request *request);
int command_flags(struct request *request);
int command_validate(struct request *request);

// For a validation whose command line was refused: removes the earlier summaries in its output folder.
void validate_withdraw_summaries(const struct options *options);

// `paths` ends with NULL. `runs` is as for kept_read. If it fails, what could be read is in the history.
bool read_recordings(char *const *paths, const struct words *runs, struct history *history,
                     struct error *error);
// Reads the recordings, and concludes as below.
int report_on_recordings(struct request *request, char *const *paths, const struct words *runs, FILE *text);

// The JSON report that is in this file, or of this recording.
json_t *read_for_comparison(const struct request *request, const char *path, struct error *error);

// Looks up source lines and runs the checks, showing progress on a terminal.
void find_all(const struct options *options, struct history *history, struct findings *findings);

// Checks the history and writes the reports, the text one to `text`. `trouble` is an error met earlier, or
// NULL.
int conclude(struct request *request, struct history *history, FILE *text, const struct error *trouble);

// The same, for findings that are concluded already.
int deliver(struct request *request, struct findings *findings, FILE *text, const struct error *trouble);

// Where the text report goes: standard output, unless another report takes that.
FILE *text_report_stream(const struct options *options);

// Prints the error and returns EXIT_TROUBLE.
int complain(const struct error *error);
// Prints the error and sets `*has_trouble`, for a command that can still do the rest of its work.
void complain_and_go_on(const struct error *error, bool *has_trouble);
