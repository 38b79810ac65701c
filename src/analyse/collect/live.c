#include "analyse/collect/live.h"

#include "analyse/collect/compaction.h"
#include "analyse/collect/gaps.h"
#include "analyse/collect/left_running.h"
#include "analyse/collect/rank_markers.h"
#include "base/clock.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Processes take turns at being read, so that a busy one cannot hold up the others.
enum { TURN_BYTES = 8 * SEGMENT_BYTES, LONGEST_NAP_MS = 16 };
// How long the program's children may outlive it, and how often they are looked for in that time.
enum { GRACE_MS = 2000, GRACE_STEP_MS = 5 };

struct followed {
  unsigned number; // its spool's
  struct feed feed;
  struct compaction compaction;
};

struct follower {
  const struct live_run *run;
  struct history *history;
  struct error *error;
  bool kept_all; // no recording has failed to be written
  bool program_ended;
  int status;           // the program's wait status
  uint64_t ended;       // when it ended, by clock_steady
  uint32_t spools_seen; // the control file's count at the last look
  struct table opened;  // the numbers of the spools met so far
  LIST(struct followed) processes;
  struct gap_review gaps;
};

static struct followed *follow(struct follower *follower, unsigned number) {
  struct followed *process = LIST_ADD(follower->processes);
  *process = (struct followed){
      .number = number,
      .feed = {.history = follower->history, .process = replay_begin(follower->history), .recycling = true},
      .compaction = {.limit = follower->run->size_limit}};
  if (follower->run->folder->output) {
    process->compaction.path = run_folder_archive_path(follower->run->folder->path, number);
    process->feed.archive = archive_create(process->compaction.path, follower->error);
    follower->kept_all &= process->feed.archive != NULL;
  }
  return process;
}

static void open_spool(struct follower *follower, unsigned number) {
  void **opened = table_slot(&follower->opened, &number, sizeof number);
  if (*opened) return;
  *opened = follower;
  char *path = run_folder_spool_path(follower->run->folder->path, number);
  struct spool_reader *spool = spool_reader_open(path, 0, true, &(struct error){0});
  if (spool)
    follow(follower, number)->feed.spool = spool;
  else
    control_add_gap(follower->run->folder->control, GAP_NOT_RECORDED, UNKNOWN_PROCESS, errno);
  free(path);
}

static void find_new_spools(struct follower *follower) {
  follower->spools_seen = follower->run->folder->control->spools_ready;
  struct dirent **entries;
  int count = scandir(follower->run->folder->path, &entries, NULL, versionsort);
  for (int i = 0; i < count; i++) {
    unsigned number;
    if (run_folder_spool_number(entries[i]->d_name, &number)) open_spool(follower, number);
    free(entries[i]);
  }
  if (count >= 0) free(entries);
}

// The image in which the program itself ends is finished last: it carries the status and the run's gaps.
static bool is_program(const struct follower *follower, const struct followed *process) {
  const struct spool_header *header = spool_reader_header(process->feed.spool);
  return header->pid == (uint32_t)follower->run->program && header->ending != ENDING_EXEC;
}

static void finish(struct follower *follower, struct followed *process, struct process_end end) {
  uint64_t ended = follower->program_ended ? follower->ended : clock_steady();
  process->feed.elapsed = ended - follower->run->began;
  follower->kept_all &= compaction_finish(&process->compaction, &process->feed, end, follower->error);
  char *path = run_folder_spool_path(follower->run->folder->path, process->number);
  unlink(path);
  free(path);
}

// Gives each process a turn, and finishes those that have ended; with `giving_up`, also the children that
// have not. Returns how many bytes were read.
static size_t take_turns(struct follower *follower, bool giving_up) {
  if (follower->program_ended || follower->spools_seen != follower->run->folder->control->spools_ready)
    find_new_spools(follower);
  gaps_examine_new(&follower->gaps, follower->run->folder->control);
  size_t total = 0;
  size_t kept = 0;
  LIST_EACH (process, follower->processes) {
    size_t bytes = feed_drain(&process->feed, false, TURN_BYTES);
    total += bytes;
    follower->kept_all &= compaction_tend(&process->compaction, &process->feed, follower->error);
    bool lives = (bytes && !giving_up) || spool_reader_writer_lives(process->feed.spool);
    if (is_program(follower, process) || (lives && !giving_up)) {
      follower->processes.items[kept++] = *process;
      continue;
    }
    if (!lives) total += feed_drain(&process->feed, true, SIZE_MAX);
    finish(follower, process, feed_spool_end(&process->feed, lives));
  }
  follower->processes.count = kept;
  return total;
}

// Sleeps for that long, or until the program's status arrives.
static void await_news(struct follower *follower, int milliseconds) {
  struct pollfd news = {.fd = follower->run->news, .events = POLLIN};
  if (poll(&news, 1, milliseconds) <= 0) return;
  follower->program_ended = true;
  follower->ended = clock_steady();
  // Silence means that the supervisor was killed, and the program goes with it.
  if (read(news.fd, &follower->status, sizeof follower->status) != sizeof follower->status)
    follower->status = SIGKILL;
}

static size_t children_left(const struct follower *follower) {
  size_t count = 0;
  LIST_EACH (process, follower->processes) count += !is_program(follower, process);
  return count;
}

// A process that execs or arrives passes from one sign of life to another, so one look is not enough.
static void await_children(struct follower *follower) {
  const struct run_folder *folder = follower->run->folder;
  int quiet_looks = 0;
  for (int waited = 0; waited < GRACE_MS && quiet_looks < 2; waited += GRACE_STEP_MS) {
    if (waited) poll(NULL, 0, GRACE_STEP_MS);
    take_turns(follower, false);
    bool lives =
        children_left(follower) || control_expects_any(folder->control) || run_folder_is_in_use(folder);
    quiet_looks = lives ? 0 : quiet_looks + 1;
  }
  if (!quiet_looks && !children_left(follower)) left_running_note(folder);
}

// An option that never applied to anything leaves unchecked what the user asked for.
static void note_unused_options(struct control *control) {
  for (uint32_t i = 0; i < control->pool_function_count && i < POOL_FUNCTION_LIMIT; i++) {
    const struct pool_function *function = &control->pool_functions[i];
    // A program need not ever release a block.
    bool is_only_unused = !function->allocates && function->was_found && !function->was_called;
    if (!function->was_followed && !is_only_unused)
      control_add_gap(control, GAP_NAMED_POOL, function->name, 0);
  }
  if (control->steps[0] && !control->saw_step) control_add_gap(control, GAP_NVTX_RANGES, "--step", 0);
  if (control->scopes[0] && !control->saw_scope) control_add_gap(control, GAP_NVTX_RANGES, "--scope", 0);
}

// A process that has no spool, as it used no GPU.
static struct followed *add_idle_process(struct follower *follower, uint64_t pid, struct rank rank,
                                         const char *command) {
  struct followed *process = follow(follower, follower->run->folder->control->spool_names++);
  struct process_description described = {
      .pid = pid, .rank = rank.number, .rank_count = rank.count, .command = command};
  feed_describe(&process->feed, DESCRIPTION(&described));
  return process;
}

// Their exit statuses are known only to their launcher, whose own status then tells of any failure.
static void add_idle_ranks(struct follower *follower) {
  idle_rank_list ranks = rank_markers_find_idle(follower->run->folder->path, follower->history);
  LIST_EACH (idle, ranks) {
    char *command = text_format("%s" COMMAND_WORD_END, idle->program);
    finish(follower, add_idle_process(follower, idle->pid, idle->rank, command),
           (struct process_end){ENDING_EXIT, 0});
    free(command);
  }
  free(ranks.items);
}

static struct process_end end_by_wait_status(int status) {
  if (WIFSIGNALED(status)) return (struct process_end){ENDING_SIGNAL, WTERMSIG(status)};
  return (struct process_end){ENDING_EXIT, WEXITSTATUS(status)};
}

// Finishes the program's own process, which is the only one left, and gives it the gaps of the whole run.
static void finish_program(struct follower *follower) {
  struct control *control = follower->run->folder->control;
  note_unused_options(control);
  struct process_end end = end_by_wait_status(follower->status);
  if (!follower->processes.count) // it recorded nothing itself, as with a shell
    add_idle_process(follower, (uint64_t)follower->run->program, rank_of_environment(),
                     follower->run->command);
  LIST_EACH (process, follower->processes) {
    struct process_end own = {0};
    if (process->feed.spool) {
      feed_drain(&process->feed, true, SIZE_MAX);
      own = feed_spool_end(&process->feed, false);
    }
    // The wait status shows neither of these.
    bool knows_better =
        own.ending == ENDING_EVENTS_LOST || (own.ending == ENDING_EXIT_IN_CALL && end.ending == ENDING_EXIT);
    gaps_describe(&follower->gaps, control, &process->feed);
    process->feed.is_program = true;
    finish(follower, process, knows_better ? own : end);
  }
}

// The reader naps ever longer while little comes, and briefly again as soon as much does.
static int next_nap(int nap, size_t bytes_read) {
  if (bytes_read >= SEGMENT_BYTES / 4) return 1;
  return nap < LONGEST_NAP_MS ? nap * 2 : nap;
}

bool live_follow(struct live_run *run, struct history *history, struct error *error) {
  struct follower follower = {.run = run, .history = history, .error = error, .kept_all = true};
  int nap = 1;
  while (!follower.program_ended) {
    size_t bytes = take_turns(&follower, false);
    nap = next_nap(nap, bytes);
    await_news(&follower, bytes >= TURN_BYTES ? 0 : nap);
  }
  await_children(&follower);
  take_turns(&follower, true);
  run->folder->control->closed = true;
  finish_program(&follower);
  add_idle_ranks(&follower);
  free(follower.processes.items);
  table_free(&follower.opened, NULL);
  run->status = follower.status;
  return follower.kept_all;
}
