// A marker is named "RANK.running" while its rank runs, and then "RANK.RUN", or "RANK.RUN.failed". After a
// report that lacked ranks it stays as "RANK.RUN.told", for those to take into theirs.
#include "cli/job.h"

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/job_identity.h"
#include "format/private_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A rank that has not joined by then is taken to run without gputally, or with another folder.
enum { JOINING_SECONDS = 10, FAILING_SECONDS = 3, PAUSE_MS = 50, HEAD_START_MS = 1000 };

// Takes over `name`.
static bool create(const struct job *job, char *name, int flags) {
  int folder = private_folder_open(job->folder);
  int file =
      folder < 0 ? -1 : openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
  if (folder >= 0) close(folder);
  free(name);
  return file >= 0 && !close(file);
}

// Takes over `pattern`.
static void discard(const struct job *job, char *pattern) {
  DIR *listing = run_folder_list(job->folder);
  for (struct dirent *entry; listing && (entry = readdir(listing));)
    if (!fnmatch(pattern, entry->d_name, 0)) unlinkat(dirfd(listing), entry->d_name, 0);
  if (listing) closedir(listing);
  free(pattern);
}

// Another rank may take the folder away at any moment.
static bool mark(const struct job *job, const char *state) {
  for (int attempt = 0; attempt < 3; attempt++)
    if ((!mkdir(job->folder, 0700) || errno == EEXIST) &&
        create(job, text_format("%u.%s", job->rank.number, state), 0))
      return true;
  return false;
}

// An earlier job with the same identity may have left markers.
static void discard_old_markers(const struct job *job, bool is_unique) {
  discard(job, text_format("%u.*%s", job->rank.number, is_unique ? ".told" : ""));
  discard(job, text_copy("failed"));
}

void job_join(struct job *job, const struct run_folder *folder, const char *const *files, size_t file_count) {
  *job = (struct job){rank_of_environment(), .began = clock_seconds()};
  if (!job->rank.count || !folder->output) return;
  char *identity = text_format("%u %u", job->rank.count, getuid());
  bool is_unique = job_identity_append(&identity);
  for (size_t i = 0; i < file_count; i++) text_append(&identity, "\n%s", files[i] ? files[i] : "");
  job->folder = text_format("%s/.job-%016llx", folder->output,
                            (unsigned long long)XXH64(identity, strlen(identity), 0));
  job->output = text_copy(folder->output);
  job->run = text_copy(text_file_name(folder->path) + strlen(RUN_FOLDER_PREFIX));
  free(identity);
  discard_old_markers(job, is_unique);
  if (mark(job, "running")) return;
  free(job->folder);
  job->folder = NULL;
}

struct census {
  bool has_this_run, has_failure;
  size_t running, finished;
};

static struct census take_census(const struct job *job, const char *folder, struct words *runs) {
  struct census census = {0};
  struct table ranks = {0};
  DIR *listing = run_folder_list(folder);
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    size_t digits = strspn(entry->d_name, "0123456789");
    const char *state = entry->d_name + digits + 1;
    if (!digits || state[-1] != '.') continue;
    census.has_this_run |= text_starts_with(state, job->run);
    census.has_failure |= text_ends_with(state, ".failed");
    if (!strcmp(state, "running")) {
      census.running++;
      continue;
    }
    table_number(&ranks, entry->d_name, digits);
    if (runs) *LIST_ADD(*runs) = text_format("%.*s", (int)strcspn(state, "."), state);
  }
  if (listing) closedir(listing);
  census.finished = ranks.count;
  table_free(&ranks, NULL);
  return census;
}

// Of several that try, one succeeds.
static bool claim(struct job *job, struct words *runs) {
  char *claimed = text_format("%s.%s", job->folder, job->run);
  if (rename(job->folder, claimed)) {
    free(claimed);
    return false;
  }
  struct census census = take_census(job, job->claimed = claimed, runs);
  job->has_failure = census.has_failure;
  job->is_partial = census.finished < job->rank.count;
  return true;
}

static bool is_being_reported(const struct job *job) {
  struct words found = {0};
  char *pattern = text_format("%s.*", text_file_name(job->folder));
  words_glob(&found, job->output, pattern);
  bool is = found.count;
  words_free(&found);
  free(pattern);
  return is;
}

enum job_duty job_leave(struct job *job, bool failed, struct words *runs) {
  if (!job->folder) return JOB_REPORT_OWN;
  job->failed = failed;
  char *state = text_format("%s%s", job->run, failed ? ".failed" : "");
  bool is_marked = mark(job, state);
  free(state);
  discard(job, text_format("%u.running", job->rank.number));
  if (!is_marked) return JOB_REPORT_OWN;
  for (double ended = clock_seconds();; poll(NULL, 0, PAUSE_MS)) {
    struct census census = take_census(job, job->folder, NULL);
    bool is_late = failed && clock_seconds() > ended + FAILING_SECONDS;
    bool is_last =
        census.has_this_run && !census.running &&
        (census.finished >= job->rank.count || is_late || clock_seconds() > job->began + JOINING_SECONDS);
    if (is_last && claim(job, runs)) return JOB_REPORT_ALL;
    if (is_last && errno != ENOENT) return JOB_REPORT_OWN;
    if (!failed && (census.running || !census.has_this_run)) return JOB_REPORT_NOTHING;
    if (!census.has_this_run && !is_being_reported(job)) return JOB_REPORT_NOTHING;
    if (is_late)
      return create(job, text_copy("failed"), O_EXCL) || errno != EEXIST ? JOB_REPORT_OWN
                                                                         : JOB_REPORT_NOTHING;
  }
}

void job_free(struct job *job) {
  DIR *listing = job->claimed ? run_folder_list(job->claimed) : NULL;
  if (job->is_partial) mkdir(job->folder, 0700);
  for (struct dirent *entry; listing && (entry = readdir(listing));) {
    const char *name = entry->d_name, *run = strchr(name, '.');
    if (job->is_partial && run && run > name && strcmp(run, ".running") != 0)
      create(job, text_format("%.*s.told", (int)(run + 1 - name + strcspn(run + 1, ".")), name), 0);
    unlinkat(dirfd(listing), name, 0);
  }
  if (listing) closedir(listing);
  if (job->claimed) rmdir(job->claimed);
  // A launcher gives the first status that is not 0, and a program's failure comes before our findings.
  if (job->has_failure && !job->failed) poll(NULL, 0, HEAD_START_MS);
  free(job->claimed);
  free(job->folder);
  free(job->output);
  free(job->run);
}
