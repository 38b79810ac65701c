// One run of a workflow's steps, in a cell's folder. Only a worker may make one.
#pragma once

#include "tools/validate/run/work.h"

struct attempt {
  const struct matrix *matrix;
  const struct cell *cell;
  struct gpu_allotment allotment;
  json_t *result; // not its own
  char *folder, *out, *working_folder;
  struct values values;
  struct runner runner;
  long output_start; // of the latest step, in the log
};

// Prepares the run, and empties {out}. Where the cell cannot run at all, the result then says why.
void attempt_begin(struct attempt *attempt, const struct matrix *matrix, const struct cell *cell,
                   struct gpu_allotment allotment, json_t *result);

// Runs one step. `prefix` goes before a step that is checked, and after the launcher.
struct command_end attempt_step(struct attempt *attempt, const struct step *step, const arguments *prefix);
// Puts a step's bad ending into the result.
void attempt_note(struct attempt *attempt, const struct step *step, struct command_end ending);

// The prefix that records into the folder "recording" and prints nothing. `option` may be NULL.
arguments attempt_recorder(const struct attempt *attempt, const char *option);
// Reports on that recording, as report.json and, `with_page`, report.html. NULL if that failed.
json_t *attempt_report(struct attempt *attempt, bool with_page);

// Adds the end of the log to a result that needs explaining, and ends what the steps left running.
void attempt_end(struct attempt *attempt);
