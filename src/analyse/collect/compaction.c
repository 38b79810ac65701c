#include "analyse/collect/compaction.h"

#include "analyse/collect/summary.h"
#include "base/clock.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Summaries are written at most this often, and so that they take a twentieth of the time at most.
enum { SHORTEST_PAUSE_SECONDS = 1, PAUSE_TO_WORK = 20 };

// Where a summary is written before it replaces the recording. Readers pass over a name that begins with a
// dot.
static char *draft_path(const char *path) {
  const char *name = text_file_name(path);
  return text_format("%.*s.%s", (int)(name - path), path, name);
}

// Puts the draft in the recording's place if it was written whole, and otherwise removes it.
static bool publish(const char *draft, const char *path, bool is_written, struct error *error) {
  if (is_written && !rename(draft, path)) return true;
  if (is_written) error_set(error, "cannot write %s: %s", path, strerror(errno));
  unlink(draft);
  return false;
}

// Writes a summary of a process that is still running. Judging a process uses up its model, so a copy of the
// analyst does that.
static void write_interim(const struct compaction *compaction, struct feed *feed) {
  pid_t copy = fork();
  if (copy) {
    while (copy > 0 && waitpid(copy, NULL, 0) < 0 && errno == EINTR) continue;
    return;
  }
  struct error error;
  char *draft = draft_path(compaction->path);
  unlink(draft);
  struct archive_writer *archive = archive_create(draft, &error);
  if (!archive) _exit(EXIT_FAILURE);
  feed->archive = NULL;
  feed->history->watcher = NULL;
  feed_describe(feed, DESCRIPTION(&(struct end_description){.ending = ENDING_STILL_RUNNING}));
  replay_judge(feed->process);
  summary_write(feed->process, archive);
  bool is_written = archive_close(archive, 0, &error);
  _exit(publish(draft, compaction->path, is_written, &error) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static bool is_over_limit(const struct compaction *compaction, const struct feed *feed) {
  return feed->archive && archive_bytes(feed->archive) > compaction->limit;
}

bool compaction_tend(struct compaction *compaction, struct feed *feed, struct error *error) {
  uint64_t position = spool_reader_position(feed->spool);
  bool kept = true;
  if (is_over_limit(compaction, feed)) {
    kept = archive_close(feed->archive, position, error);
    feed->archive = NULL;
  } else {
    bool has_news = compaction->has_begun && position != compaction->position;
    if (!has_news || clock_seconds() < compaction->next_time) return true;
  }

  double start = clock_seconds();
  write_interim(compaction, feed);
  double pause = (clock_seconds() - start) * PAUSE_TO_WORK;
  if (pause < SHORTEST_PAUSE_SECONDS) pause = SHORTEST_PAUSE_SECONDS;
  compaction->has_begun = true;
  compaction->position = position;
  compaction->next_time = clock_seconds() + pause;
  return kept;
}

// Ends the process, with a summary in place of whatever its file holds.
static bool finish_with_summary(const char *path, struct feed *feed, struct process_end end,
                                struct error *error) {
  if (feed->archive) archive_close(feed->archive, 0, error);
  feed->archive = NULL;
  char *draft = draft_path(path);
  unlink(draft);
  feed->summary = archive_create(draft, error);
  bool has_file = feed->summary;
  bool is_written = feed_finish(feed, end, error) && has_file;
  bool kept = publish(draft, path, is_written, error);
  free(draft);
  return kept;
}

bool compaction_finish(struct compaction *compaction, struct feed *feed, struct process_end end,
                       struct error *error) {
  bool is_summarised = compaction->has_begun || is_over_limit(compaction, feed);
  bool kept =
      is_summarised ? finish_with_summary(compaction->path, feed, end, error) : feed_finish(feed, end, error);
  free(compaction->path);
  return kept;
}
