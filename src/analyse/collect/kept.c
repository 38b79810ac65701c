#include "analyse/collect/kept.h"

#include "analyse/collect/feed.h"
#include "analyse/collect/run_folder.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct reading {
  struct history *history;
  struct error *error;
  struct table done; // the archives that were read together with a spool
  const struct words *runs;
  struct reading_progress *progress;
  size_t found;
  bool good;
};

static bool is_still_written(const char *spool_path) {
  struct spool_reader *spool =
      spool_path ? spool_reader_open(spool_path, 0, false, &(struct error){0}) : NULL;
  bool is = spool && spool_reader_writer_lives(spool);
  if (spool) spool_reader_close(spool);
  return is;
}

// Either file may be absent. The spool holds the rest if gputally was killed, or is still running.
static bool read_process(const char *archive_path, const char *spool_path, const struct reading *reading) {
  struct history *history = reading->history;
  struct error *error = reading->error;
  uint64_t done = reading->progress->done;
  struct archive_reader *archive = archive_path ? archive_open(archive_path, error) : NULL;
  if (archive_path && !archive && !spool_path) return false;
  struct feed feed = {.history = history, .process = replay_begin(history)};
  for (struct record_span records; archive && (records = archive_next(archive)).bytes;) {
    replay_records(feed.process, records);
    reading->progress->done = done + archive_bytes_read(archive);
  }
  struct process_end end = {ENDING_EVENTS_LOST, archive && archive_is_damaged(archive) ? EBADMSG : ENODATA};
  bool ended = replay_has_ended(feed.process);
  if (replay_is_unfinished_summary(feed.process) && !is_still_written(spool_path))
    feed_describe(&feed,
                  &(struct description){DESCRIBE_END, 2, 0, (uint64_t[]){ENDING_EVENTS_LOST, ENODATA}, {0}});
  if (!ended && spool_path)
    feed.spool = spool_reader_open(spool_path, archive ? archive_spool_position(archive) : 0, false,
                                   &(struct error){0});
  if (archive) archive_free(archive);
  if (feed.spool) {
    bool lives = spool_reader_writer_lives(feed.spool);
    feed_drain(&feed, !lives, SIZE_MAX);
    end = feed_spool_end(&feed, lives);
  }
  return feed_finish(&feed, end, error);
}

static bool each_entry(const char *folder, void (*visit)(struct reading *, const char *, const char *),
                       struct reading *reading) {
  struct dirent **entries;
  int count = scandir(folder, &entries, NULL, versionsort);
  if (count < 0) return error_set(reading->error, "cannot read %s: %s", folder, strerror(errno));
  for (int i = 0; i < count; i++) {
    visit(reading, folder, entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  return true;
}

static void read_if_spool(struct reading *reading, const char *live, const char *name) {
  unsigned number;
  if (!run_folder_spool_number(name, &number)) return;
  char *spool = run_folder_spool_path(live, number), *archive = run_folder_archive_path(live, number);
  *table_slot(&reading->done, archive, strlen(archive)) = reading;
  reading->found++;
  reading->good &= read_process(access(archive, F_OK) ? NULL : archive, spool, reading);
  free(archive);
  free(spool);
}

// `name` begins with a run's.
static bool is_wanted(const struct reading *reading, const char *name) {
  char *run = text_format("%.*s", (int)strcspn(name, "-"), name);
  bool is = !reading->runs || words_has(reading->runs, run);
  free(run);
  return is;
}

static void read_if_run_folder(struct reading *reading, const char *folder, const char *name) {
  if (strncmp(name, RUN_FOLDER_PREFIX, strlen(RUN_FOLDER_PREFIX)) != 0 ||
      !is_wanted(reading, name + strlen(RUN_FOLDER_PREFIX)))
    return;
  char *live = text_format("%s/%s", folder, name);
  if (each_entry(live, read_if_spool, reading))
    history_add_gap(reading->history, (struct gap){GAP_UNFINISHED_RUN, .what = ""});
  else if (errno != ENOENT)
    reading->good = false;
  free(live);
}

static void read_if_archive(struct reading *reading, const char *folder, const char *name) {
  char *path = text_format("%s/%s", folder, name);
  if (name[0] != '.' && text_ends_with(name, ARCHIVE_SUFFIX) && is_wanted(reading, name) &&
      !table_get(&reading->done, path, strlen(path))) {
    reading->found++;
    if (!read_process(path, NULL, reading)) {
      history_add_gap(reading->history, (struct gap){GAP_UNREADABLE, .what = reading->error->message});
      reading->good = false;
    }
  }
  free(path);
}

uint64_t kept_bytes(const char *path) {
  struct stat status;
  DIR *listing = opendir(path);
  uint64_t bytes = !listing && !stat(path, &status) ? (uint64_t)status.st_size : 0;
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    if (text_ends_with(entry->d_name, ARCHIVE_SUFFIX) && !fstatat(dirfd(listing), entry->d_name, &status, 0))
      bytes += (uint64_t)status.st_size;
  if (listing) closedir(listing);
  return bytes;
}

bool kept_read(const char *path, const struct words *runs, struct reading_progress *progress,
               struct history *history, struct error *error) {
  struct reading reading = {history, error, .runs = runs, .progress = progress, .good = true};
  struct stat status;
  if (stat(path, &status)) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  if (!S_ISDIR(status.st_mode)) return read_process(path, NULL, &reading);
  bool listed = each_entry(path, read_if_run_folder, &reading) && each_entry(path, read_if_archive, &reading);
  table_free(&reading.done, NULL);
  if (listed && !reading.found)
    return error_set(error, "%s holds no recording; make one with: gputally -o %s PROGRAM", path, path);
  return listed && reading.good;
}
