// The markers are empty files, with these names:
//
//   RANK.running      the rank is still running
//   RANK.RUN          it has finished, and RUN names its recordings
//   RANK.RUN.failed   likewise, but its program failed
//   RANK.RUN.told     it was in a report that lacked some ranks; if those come later, they report on it again
//   failed            a rank that failed has given up waiting, and is reporting on itself
#include "cli/job.h"

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/job_identity.h"
#include "format/private_folder.h"
#include "format/timing.h"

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

enum {
  JOINING_SECONDS = 10, // a rank that has not joined by then runs without gputally, or with another folder
  FAILING_SECONDS = 3,  // how long a rank that failed waits for the others
  PAUSE_MS = 50,        // between two looks at the markers
  HEAD_START_MS = 1000, // how long the reporting rank lets one that failed exit first
};

// Takes over `name`. On failure, errno says why.
static bool create_marker(const struct job *job, char *name, int flags) {
  int file = -1;
  int folder = private_folder_open(job->folder);
  if (folder >= 0) {
    file = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600);
    close(folder);
  }
  free(name);
  return file >= 0 && !close(file);
}

// The names in a folder of markers; none if it is gone, or is not this user's own.
static struct words list_markers(const char *folder) {
  struct words names = {0};
  DIR *listing = run_folder_list(folder);
  if (!listing) return names;
  for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
    *LIST_ADD(names) = text_copy(entry->d_name);
  closedir(listing);
  return names;
}

// Removes the markers in `folder` whose names match. Takes over `pattern`.
static void remove_markers(const char *folder, char *pattern) {
  DIR *listing = run_folder_list(folder);
  if (listing) {
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
      if (!fnmatch(pattern, entry->d_name, 0)) unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
  }
  free(pattern);
}

// Leaves this rank's marker. It tries several times, since another rank may take the folder away at any
// moment.
static bool mark(const struct job *job, const char *state) {
  for (int attempt = 0; attempt < 3; attempt++) {
    bool has_folder = !mkdir(job->folder, 0700) || errno == EEXIST;
    if (has_folder && create_marker(job, text_format("%u.%s", job->rank.number, state), 0)) return true;
  }
  return false;
}

// An earlier job with the same identity may have left markers.
static void discard_old_markers(const struct job *job, bool is_unique) {
  remove_markers(job->folder, text_format("%u.*%s", job->rank.number, is_unique ? ".told" : ""));
  remove_markers(job->folder, text_copy("failed"));
}

void job_join(struct job *job, const struct run_folder *folder, const char *const *files, size_t file_count) {
  *job = (struct job){.rank = rank_of_environment(), .began = clock_seconds()};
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

// What the markers say at one moment.
struct job_state {
  bool has_this_run; // false once another rank has claimed the markers
  bool any_rank_failed;
  size_t running, finished; // numbers of ranks
};

// If `runs` is not NULL, it gets the names of the finished ranks' runs.
static struct job_state read_markers(const struct job *job, const char *folder, struct words *runs) {
  struct job_state state = {0};
  struct table finished_ranks = {0}; // a rank may have several markers
  struct words names = list_markers(folder);
  LIST_EACH (name, names) {
    size_t digits = strspn(*name, "0123456789");
    if (!digits || (*name)[digits] != '.') continue;
    const char *after_rank = *name + digits + 1;
    if (text_starts_with(after_rank, job->run)) state.has_this_run = true;
    if (text_ends_with(after_rank, ".failed")) state.any_rank_failed = true;
    if (!strcmp(after_rank, "running")) {
      state.running++;
      continue;
    }
    table_number(&finished_ranks, *name, digits);
    if (runs) *LIST_ADD(*runs) = text_format("%.*s", (int)strcspn(after_rank, "."), after_rank);
  }
  state.finished = finished_ranks.count;
  words_free(&names);
  table_free(&finished_ranks, NULL);
  return state;
}

// Takes on the report for all ranks, by renaming the folder of markers. Of several ranks that try, one
// succeeds.
static bool claim(struct job *job, struct words *runs) {
  char *claimed = text_format("%s.%s", job->folder, job->run);
  if (rename(job->folder, claimed)) {
    free(claimed);
    return false;
  }
  job->claimed = claimed;
  struct job_state state = read_markers(job, claimed, runs);
  job->any_rank_failed = state.any_rank_failed;
  job->is_partial = state.finished < job->rank.count;
  return true;
}

// Whether a rank has claimed the markers and has not finished its report.
static bool is_being_reported(const struct job *job) {
  struct words found = {0};
  char *pattern = text_format("%s.*", text_file_name(job->folder));
  words_glob(&found, job->output, pattern);
  bool is_claimed = found.count > 0;
  words_free(&found);
  free(pattern);
  return is_claimed;
}

// For ranks that failed and have given up waiting. Only the first of them reports, and on itself alone.
static enum job_duty duty_after_giving_up(const struct job *job) {
  bool is_first = create_marker(job, text_copy("failed"), O_EXCL) || errno != EEXIST;
  return is_first ? JOB_REPORT_OWN : JOB_REPORT_NOTHING;
}

// Watches the markers until it is clear who reports. A rank that failed stays while another reports, because
// its exit makes the launcher end the job.
static enum job_duty await_duty(struct job *job, struct words *runs) {
  double ended = clock_seconds();
  for (;;) {
    struct job_state state = read_markers(job, job->folder, NULL);
    bool gives_up = job->failed && clock_seconds() > ended + FAILING_SECONDS;
    bool expects_no_more =
        state.finished >= job->rank.count || gives_up || clock_seconds() > job->began + JOINING_SECONDS;
    if (state.has_this_run && !state.running && expects_no_more) {
      if (claim(job, runs)) return JOB_REPORT_ALL;
      if (errno != ENOENT) return JOB_REPORT_OWN; // ENOENT means that another rank was quicker
    }
    if (!job->failed && (state.running || !state.has_this_run)) return JOB_REPORT_NOTHING;
    if (!state.has_this_run && !is_being_reported(job)) return JOB_REPORT_NOTHING;
    if (gives_up) return duty_after_giving_up(job);
    poll(NULL, 0, PAUSE_MS);
  }
}

enum job_duty job_leave(struct job *job, bool failed, struct words *runs) {
  if (!job->folder) return JOB_REPORT_OWN;
  job->failed = failed;
  char *state = text_format("%s%s", job->run, failed ? ".failed" : "");
  bool is_marked = mark(job, state);
  free(state);
  remove_markers(job->folder, text_format("%u.running", job->rank.number));
  return is_marked ? await_duty(job, runs) : JOB_REPORT_OWN;
}

// After a report that lacked ranks, puts the finished ranks' markers back as "RANK.RUN.told".
static void leave_markers_for_late_ranks(const struct job *job) {
  mkdir(job->folder, 0700);
  struct words names = list_markers(job->claimed);
  LIST_EACH (name, names) {
    const char *dot = strchr(*name, '.');
    if (!dot || dot == *name || !strcmp(dot, ".running")) continue;
    const char *end_of_run = strchrnul(dot + 1, '.');
    create_marker(job, text_format("%.*s.told", (int)(end_of_run - *name), *name), 0);
  }
  words_free(&names);
}

void job_free(struct job *job) {
  if (job->claimed) {
    if (job->is_partial) leave_markers_for_late_ranks(job);
    remove_markers(job->claimed, text_copy("*"));
    rmdir(job->claimed);
  }
  // A launcher gives the first status that is not 0, and a program's failure comes before our findings.
  if (job->any_rank_failed && !job->failed) poll(NULL, 0, HEAD_START_MS);
  free(job->claimed);
  free(job->folder);
  free(job->output);
  free(job->run);
}

// A number in /proc/PID/stat, by its position in proc(5); or 0.
static uint64_t process_field(uint64_t pid, int position) {
  char *path = text_format("/proc/%llu/stat", (unsigned long long)pid);
  FILE *in = fopen(path, "re");
  free(path);
  char line[1024] = "";
  if (!in) return 0;
  // The second field is the program's name in brackets, which may itself hold spaces and brackets.
  const char *field = fgets(line, sizeof line, in) ? strrchr(line, ')') : NULL;
  fclose(in);
  for (int passed = 2; field && passed < position; passed++) field = strchr(field + 1, ' ');
  return field ? strtoull(field, NULL, 10) : 0;
}

// Launchers give each rank a process group of its own, so the launcher is the parent of that group's leader.
// Where it cannot be found, this gives the time at which the machine started.
uint64_t job_launch_time(void) {
  enum { PARENT = 4, TICKS_AT_START = 22, SECOND = 1000 * 1000 * 1000 };
  uint64_t launcher = process_field((uint64_t)getpgrp(), PARENT);
  uint64_t since_boot = process_field(launcher, TICKS_AT_START) * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
  struct timespec uptime;
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  return timing_now() - ((uint64_t)uptime.tv_sec * SECOND + (uint64_t)uptime.tv_nsec) + since_boot;
}
