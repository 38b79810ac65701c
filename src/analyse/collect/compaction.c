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

enum { SHORTEST_PAUSE_SECONDS = 1, PAUSE_TO_WORK = 20 };

// Readers pass over a name that begins with a dot.
static char *draft_path(const char *path) {
  return text_format("%.*s.%s", (int)(text_file_name(path) - path), path, text_file_name(path));
}

static bool publish(const char *draft, const char *path, bool is_written, struct error *error) {
  if (is_written && !rename(draft, path)) return true;
  if (is_written) error_set(error, "cannot write %s: %s", path, strerror(errno));
  unlink(draft);
  return false;
}

// Judging a process uses up its model, so a copy of the analyst does that.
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
  feed_describe(feed, &(struct description){DESCRIBE_END, 2, 0, (uint64_t[]){ENDING_STILL_RUNNING, 0}, {0}});
  replay_judge(feed->process);
  summary_write(feed->process, archive);
  _exit(!publish(draft, compaction->path, archive_close(archive, 0, &error), &error));
}

bool compaction_tend(struct compaction *compaction, struct feed *feed, struct error *error) {
  uint64_t position = spool_reader_position(feed->spool);
  bool begins = feed->archive && archive_bytes(feed->archive) > compaction->limit;
  if (!begins &&
      (!compaction->has_begun || position == compaction->position || clock_seconds() < compaction->next_time))
    return true;
  bool kept = !begins || archive_close(feed->archive, position, error);
  feed->archive = NULL;
  double start = clock_seconds();
  write_interim(compaction, feed);
  double pause = (clock_seconds() - start) * PAUSE_TO_WORK;
  compaction->has_begun = true;
  compaction->position = position;
  compaction->next_time = clock_seconds() + (pause > SHORTEST_PAUSE_SECONDS ? pause : SHORTEST_PAUSE_SECONDS);
  return kept;
}

bool compaction_finish(struct compaction *compaction, struct feed *feed, struct process_end end,
                       struct error *error) {
  bool is_summarised =
      compaction->has_begun || (feed->archive && archive_bytes(feed->archive) > compaction->limit);
  char *draft = is_summarised ? draft_path(compaction->path) : NULL;
  if (draft) {
    if (feed->archive) archive_close(feed->archive, 0, error);
    feed->archive = NULL;
    unlink(draft);
    feed->summary = archive_create(draft, error);
  }
  bool has_file = !draft || feed->summary, kept = feed_finish(feed, end, error) && has_file;
  if (draft) kept = publish(draft, compaction->path, kept, error);
  free(draft);
  free(compaction->path);
  return kept;
}
