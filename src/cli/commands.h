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
  bool writes_text_only;
  uint64_t rank_began; // by timing_now, for a rank whose report has only part of its job
};

int command_run(struct request *request);
int command_report(struct request *request);
int command_diff(struct request *request);
int command_doctor(struct request *request);
int command_validate(struct request *request);

// `paths` ends with NULL. `runs` is as for kept_read. If it fails, what could be read is in the history.
bool read_recordings(char *const *paths, const struct words *runs, struct history *history,
                     struct error *error);
int report_on_recordings(struct request *request, char *const *paths, const struct words *runs, FILE *text);

// The JSON report that is in this file, or of this recording.
json_t *read_for_comparison(const struct request *request, const char *path, struct error *error);

void find_all(const struct options *options, struct history *history, struct findings *findings);

// Checks the history and writes the reports, the text one to `text`. `trouble` is an error met earlier, or
// NULL.
int conclude(struct request *request, struct history *history, FILE *text, const struct error *trouble);

// The same, for findings that are concluded already.
int deliver(struct request *request, struct findings *findings, FILE *text, const struct error *trouble);

// Prints the error and returns EXIT_TROUBLE.
int complain(const struct error *error);
