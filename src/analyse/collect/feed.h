// Carries one process's records from its spool into the model, and into a kept recording if there is one.
#pragma once

#include "analyse/model/replay.h"
#include "format/archive.h"
#include "format/spool_reader.h"

struct feed {
  struct history *history;
  struct process *process;
  struct spool_reader *spool;     // may be NULL
  struct archive_writer *archive; // may be NULL
  struct archive_writer *summary; // in its place, for feed_finish to write a summary to
  bool recycling;  // it follows a run that this command started, so the files that the process used are still
                   // there
  bool is_program; // gputally started this process itself
  uint64_t elapsed; // for the record of its end, or 0
};

// Passes on at most about `budget` bytes of what the spool holds, and says how many it did.
size_t feed_drain(struct feed *feed, bool to_the_end, size_t budget);

// Passes on a record that the analysis itself adds.
void feed_describe(struct feed *feed, const struct description *description);

// How the process ended, as far as its spool tells.
struct process_end {
  enum ending ending;
  int code;
};
struct process_end feed_spool_end(const struct feed *feed, bool still_running);

// Ends the process and closes what the feed has open. False if the kept recording could not be written.
bool feed_finish(struct feed *feed, struct process_end end, struct error *error);
