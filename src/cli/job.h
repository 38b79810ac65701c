// Makes one report of a job whose ranks each run under their own gputally, with one output folder.
//
// A launcher ends the whole job when a rank fails. So the last rank to finish reports for all and alone exits
// with 23. The ranks need only the folder to agree on that: each leaves a marker there.
#pragma once

#include "analyse/collect/run_folder.h"
#include "base/words.h"
#include "format/rank.h"

struct job {
  struct rank rank;
  char *folder; // of the markers; NULL if this is no rank, or has no output folder
  char *output; // the folder of -o
  char *run;    // the name that tells this rank's recordings from others in that folder
  double began; // by clock_seconds
  bool failed;  // this rank's program, or its recording

  // These are set once this rank is to report for all.
  char *claimed; // where it has moved the folder of markers
  bool any_rank_failed;
  bool is_partial; // some ranks have not joined
};

enum job_duty { JOB_REPORT_OWN, JOB_REPORT_ALL, JOB_REPORT_NOTHING };

// As the program starts. Only ranks that are to write the same `files`, of which any may be NULL, report
// together.
void job_join(struct job *job, const struct run_folder *folder, const char *const *files, size_t file_count);

// When this rank's recording is whole. For JOB_REPORT_ALL, `runs` gets the names of the ranks' runs. A rank
// that `failed` will bring the job down, so the first such rank reports on itself unless another reports
// soon.
enum job_duty job_leave(struct job *job, bool failed, struct words *runs);

// After the report. It lets a rank that failed exit first.
void job_free(struct job *job);

// When this rank's launcher started on this machine, by timing_now.
uint64_t job_launch_time(void);
