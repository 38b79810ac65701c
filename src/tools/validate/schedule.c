#include "tools/validate/schedule.h"

#include "analyse/system/probe.h"
#include "base/text.h"
#include "tools/validate/work.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROBE_SECONDS = 60 };

// A tree, or else `count` cells.
struct task {
  struct tree *tree;
  struct cell *cells;
  size_t count;
};

struct worker {
  pid_t pid; // 0 while it is free
  struct task task;
};

struct crew {
  struct schedule *schedule;
  LIST(struct worker) workers;
  size_t busy;
  bool has_given_size;
  struct words devices; // as CUDA_VISIBLE_DEVICES names them
  char *why_none;
  sigset_t signals;
  struct error *error;
  bool is_stopping;
};

static void find_gpus(struct crew *crew) {
  struct probe probe;
  probe_run(&probe, crew->schedule->probe, PROBE_SECONDS);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  for (size_t i = 0; i < probe.gpus.count; i++) {
    size_t length = visible ? strcspn(visible, ",") : 0;
    words_add(&crew->devices, length ? text_format("%.*s", (int)length, visible) : text_format("%zu", i));
    if (visible) visible += length + (visible[length] == ',');
  }
  crew->why_none = probe.mishap    ? text_format("the NVIDIA driver %s", probe.mishap)
                   : probe.refusal ? text_copy("this machine has no NVIDIA driver")
                                   : text_copy("the NVIDIA driver finds no GPU; gputally doctor says why");
  probe_free(&probe);
}

static void stop(struct crew *crew) {
  crew->is_stopping = true;
  LIST_EACH (worker, crew->workers)
    if (worker->pid) kill(worker->pid, SIGTERM);
}

static void take_result(struct crew *crew, const char *folder, json_t **result) {
  json_decref(*result);
  *result = store_load(crew->schedule->matrix, folder);
  if (*result || crew->is_stopping) return;
  error_set(crew->error, "no result could be written in %s/%s; is the disk full?",
            crew->schedule->matrix->output, folder);
  stop(crew);
}

static void finish(struct crew *crew, struct task task) {
  struct schedule *schedule = crew->schedule;
  if (task.tree) take_result(crew, task.tree->folder, &task.tree->result);
  if (task.tree && task.tree->result) schedule->tell(schedule, task.tree, NULL);
  for (struct cell *cell = task.cells; cell && cell < task.cells + task.count; cell++) {
    take_result(crew, cell->folder, &cell->result);
    schedule->finished += cell->result != NULL;
    if (cell->result) schedule->tell(schedule, NULL, cell);
  }
}

static void wait_until(struct crew *crew, size_t most_busy) {
  while (crew->busy > (crew->is_stopping ? 0 : most_busy)) {
    int signal = sigtimedwait(&crew->signals, NULL, &(struct timespec){.tv_sec = 1});
    if (signal > 0 && signal != SIGCHLD && !crew->is_stopping) {
      crew->schedule->signal = signal;
      stop(crew);
    }
    LIST_EACH (worker, crew->workers) {
      if (!worker->pid || !waitpid(worker->pid, NULL, WNOHANG)) continue;
      worker->pid = 0;
      crew->busy--;
      finish(crew, worker->task);
    }
    store_note_work(crew->schedule->store);
  }
}

static bool work(const struct matrix *matrix, struct task task, struct seat seat) {
  if (task.tree) return work_on_build(matrix, task.tree);
  return task.cells->check->kind == CHECK_THROUGHPUT
             ? work_on_throughput(matrix, task.cells, task.count, seat)
             : work_on_cell(matrix, task.cells, seat);
}

// A build uses every core, and a timing must not be disturbed. How much a launcher takes is not known.
static bool runs_alone(const struct crew *crew, struct task task) {
  if (task.tree) return true;
  const struct workflow *workflow = task.cells->workflow;
  return task.cells->check->kind == CHECK_THROUGHPUT ||
         (workflow->launcher.words.count ? !crew->has_given_size : workflow->gpus > 1);
}

static void start(struct crew *crew, struct task task) {
  struct schedule *schedule = crew->schedule;
  bool is_alone = runs_alone(crew, task);
  wait_until(crew, is_alone ? 0 : crew->workers.count - 1);
  if (crew->is_stopping) return;
  size_t place = 0;
  while (crew->workers.items[place].pid) place++;
  struct seat seat = {NULL, (unsigned)crew->devices.count, crew->why_none};
  if (task.cells && seat.gpus && task.cells->workflow->gpus <= 1 &&
      !task.cells->workflow->launcher.words.count)
    seat.visible = crew->devices.items[place % seat.gpus];
  schedule->tell(schedule, task.tree, task.cells);
  fflush(NULL);
  pid_t parent = getpid(), pid = fork();
  if (!pid) {
    runner_become_worker(parent, schedule->store->marker);
    _exit(!work(schedule->matrix, task, seat));
  }
  if (pid < 0) {
    error_set(crew->error, "cannot start a worker: %s", strerror(errno));
    stop(crew);
    return;
  }
  crew->workers.items[place] = (struct worker){pid, task};
  crew->busy++;
  if (is_alone) wait_until(crew, 0);
}

// Timings of different hours cannot be compared, so their row is kept whole or not at all.
static void recall(struct schedule *schedule) {
  struct matrix *matrix = schedule->matrix;
  LIST_EACH (tree, matrix->trees) store_recall_tree(schedule->store, tree);
  LIST_EACH (cell, matrix->cells) store_recall_cell(schedule->store, cell);
  LIST_EACH (first, matrix->cells) {
    if (first->check->kind != CHECK_THROUGHPUT || first->earlier) continue;
    struct cell *end = first + matrix_row_length(matrix, first), *cell = first;
    while (cell < end && cell->result) cell++;
    for (struct cell *each = first; cell < end && each < end; each++) {
      json_decref(each->result);
      each->result = NULL;
    }
  }
  LIST_EACH (cell, matrix->cells) schedule->finished += cell->result != NULL;
}

static void run_tasks(struct crew *crew) {
  struct matrix *matrix = crew->schedule->matrix;
  LIST_EACH (tree, matrix->trees)
    if (!tree->result) start(crew, (struct task){.tree = tree});
  LIST_EACH (cell, matrix->cells)
    if (!cell->result && cell->check->kind != CHECK_THROUGHPUT) start(crew, (struct task){NULL, cell, 1});
  LIST_EACH (cell, matrix->cells)
    if (!cell->result && cell->check->kind == CHECK_THROUGHPUT && !cell->earlier)
      start(crew, (struct task){NULL, cell, matrix_row_length(matrix, cell)});
  wait_until(crew, 0);
}

static size_t count_cores(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) ? 1 : (size_t)CPU_COUNT(&cores);
}

bool schedule_run(struct schedule *schedule, struct error *error) {
  struct crew crew = {schedule, .has_given_size = schedule->jobs, .error = error};
  recall(schedule);
  find_gpus(&crew);
  size_t size = schedule->jobs ? schedule->jobs : crew.devices.count ? crew.devices.count : count_cores();
  do LIST_ADD(crew.workers)->pid = 0;
  while (crew.workers.count < size);
  // One that is ignored, as under nohup, stays so.
  static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
  sigset_t before;
  struct sigaction action;
  sigemptyset(&crew.signals);
  sigaddset(&crew.signals, SIGCHLD);
  signal(SIGCHLD, SIG_DFL);
  for (size_t i = 0; i < COUNT_OF(stopping); i++)
    if (!sigaction(stopping[i], NULL, &action) && action.sa_handler != SIG_IGN)
      sigaddset(&crew.signals, stopping[i]);
  sigprocmask(SIG_BLOCK, &crew.signals, &before);
  run_tasks(&crew);
  sigprocmask(SIG_SETMASK, &before, NULL);
  free(crew.workers.items);
  words_free(&crew.devices);
  free(crew.why_none);
  return !crew.is_stopping;
}
