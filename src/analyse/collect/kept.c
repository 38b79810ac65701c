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
  struct table done; // the paths of the archives that were read together with a spool
  const struct words *runs;
  struct reading_progress *progress;
  size_t found; // how many processes
  bool good;    // every file so far could be used
};

// ---- One process

// `spool_path` may be NULL.
static bool is_still_written(const char *spool_path) {
  if (!spool_path) return false;
  struct spool_reader *spool = spool_reader_open(spool_path, 0, false, &(struct error){0});
  if (!spool) return false;
  bool lives = spool_reader_writer_lives(spool);
  spool_reader_close(spool);
  return lives;
}

// Whether a later gputally wrote the spool. If so, the error says that.
static bool is_too_new(const char *spool_path, struct error *error) {
  struct error refusal;
  struct spool_reader *spool = spool_reader_open(spool_path, 0, false, &refusal);
  if (spool) {
    spool_reader_close(spool);
    return false;
  }
  if (errno != FORMAT_TOO_NEW) return false;
  *error = refusal;
  return true;
}

static void replay_archive(struct process *process, struct archive_reader *archive,
                           struct reading_progress *progress) {
  uint64_t done_before = progress->done;
  for (struct record_span records = archive_next(archive); records.bytes; records = archive_next(archive)) {
    replay_records(process, records);
    progress->done = done_before + archive_bytes_read(archive);
  }
}

// Either path may be NULL. The spool holds the rest if gputally was killed, or is still running.
static bool read_process(const char *archive_path, const char *spool_path, const struct reading *reading) {
  if (spool_path && is_too_new(spool_path, reading->error)) return false;
  struct archive_reader *archive = archive_path ? archive_open(archive_path, reading->error) : NULL;
  if (!archive && !spool_path) return false;

  struct feed feed = {.history = reading->history, .process = replay_begin(reading->history)};
  struct process_end end = {ENDING_EVENTS_LOST, ENODATA}; // unless the archive or the spool says otherwise
  uint64_t spool_position = 0;
  if (archive) {
    replay_archive(feed.process, archive, reading->progress);
    if (archive_is_damaged(archive)) end.code = EBADMSG;
    spool_position = archive_spool_position(archive);
    archive_free(archive);
  }

  // A summary says that its process was running when it was written. If that has gone since, the rest is
  // lost.
  if (replay_is_unfinished_summary(feed.process) && !is_still_written(spool_path))
    feed_describe(&feed,
                  DESCRIPTION(&(struct end_description){.ending = ENDING_EVENTS_LOST, .code = ENODATA}));
  if (spool_path && !replay_has_ended(feed.process))
    feed.spool = spool_reader_open(spool_path, spool_position, false, &(struct error){0});
  if (feed.spool) {
    bool lives = spool_reader_writer_lives(feed.spool);
    feed_drain(&feed, !lives, SIZE_MAX);
    end = feed_spool_end(&feed, lives);
  }
  return feed_finish(&feed, end, reading->error);
}

// The same for one process among several, where a file that cannot be used does not keep the others from
// being read.
static void read_process_in_folder(struct reading *reading, const char *archive_path,
                                   const char *spool_path) {
  reading->found++;
  if (read_process(archive_path, spool_path, reading)) return;
  history_add_gap(reading->history, (struct gap){.reason = GAP_UNREADABLE, .what = reading->error->message});
  reading->good = false;
}

// ---- A folder

// Visits the names in the order of their numbers, which is the order in which the processes began.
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
  char *spool = run_folder_spool_path(live, number);
  char *archive = run_folder_archive_path(live, number);
  *table_slot(&reading->done, archive, strlen(archive)) = reading;
  bool has_archive = !access(archive, F_OK);
  read_process_in_folder(reading, has_archive ? archive : NULL, spool);
  free(archive);
  free(spool);
}

// `name` begins with the name of a run, which ends at a hyphen.
static bool is_wanted(const struct reading *reading, const char *name) {
  if (!reading->runs) return true;
  char *run = text_format("%.*s", (int)strcspn(name, "-"), name);
  bool is_listed = words_has(reading->runs, run);
  free(run);
  return is_listed;
}

static void read_if_run_folder(struct reading *reading, const char *folder, const char *name) {
  if (!text_starts_with(name, RUN_FOLDER_PREFIX) || !is_wanted(reading, name + strlen(RUN_FOLDER_PREFIX)))
    return;
  char *live = text_format("%s/%s", folder, name);
  if (each_entry(live, read_if_spool, reading))
    history_add_gap(reading->history, (struct gap){.reason = GAP_UNFINISHED_RUN, .what = ""});
  else if (errno != ENOENT) // the run may have just ended, and removed it
    reading->good = false;
  free(live);
}

// A name that begins with a dot is a summary that is still being written.
static void read_if_archive(struct reading *reading, const char *folder, const char *name) {
  if (name[0] == '.' || !text_ends_with(name, ARCHIVE_SUFFIX) || !is_wanted(reading, name)) return;
  char *path = text_format("%s/%s", folder, name);
  if (!table_get(&reading->done, path, strlen(path))) read_process_in_folder(reading, path, NULL);
  free(path);
}

uint64_t kept_bytes(const char *path) {
  struct stat status;
  DIR *listing = opendir(path);
  if (!listing) return stat(path, &status) ? 0 : (uint64_t)status.st_size;
  uint64_t bytes = 0;
  for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
    if (text_ends_with(entry->d_name, ARCHIVE_SUFFIX) && !fstatat(dirfd(listing), entry->d_name, &status, 0))
      bytes += (uint64_t)status.st_size;
  closedir(listing);
  return bytes;
}

bool kept_read(const char *path, const struct words *runs, struct reading_progress *progress,
               struct history *history, struct error *error) {
  struct reading reading = {
      .history = history, .error = error, .runs = runs, .progress = progress, .good = true};
  struct stat status;
  if (stat(path, &status)) return error_set(error, "cannot read %s: %s", path, strerror(errno));
  if (!S_ISDIR(status.st_mode)) return read_process(path, NULL, &reading);
  // Live folders come first, as their spools continue some of the archives.
  bool listed = each_entry(path, read_if_run_folder, &reading) && each_entry(path, read_if_archive, &reading);
  table_free(&reading.done, NULL);
  if (listed && !reading.found)
    return error_set(error, "%s holds no recording; make one with: gputally -o %s PROGRAM", path, path);
  return listed && reading.good;
}
