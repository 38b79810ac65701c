#include "tools/validate/run/schedule.h"

#include "analyse/system/probe.h"
#include "base/invariant.h"
#include "base/text.h"
#include "tools/validate/run/work.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROBE_SECONDS = 60 };

// What one worker does: make a tree, or else run `count` cells.
struct task {
  struct tree *tree;
  struct cell *cells;
  size_t count;
};

struct worker {
  pid_t pid; // 0 while it is free
  struct task task;
};

// The worker processes. Each has a slot, and the slot decides its GPU.
struct pool {
  struct schedule *schedule;
  LIST(struct worker) workers;
  size_t busy;
  bool has_given_size;  // the user said how many cells may run at once
  struct words devices; // as CUDA_VISIBLE_DEVICES names them
  char *why_none;       // why `devices` is empty
  sigset_t signals;     // blocked, and waited for
  struct error *error;
  bool is_stopping;
};

// Lists the GPUs that work. If CUDA_VISIBLE_DEVICES is set, they keep the names that it gives them, so that
// no cell gets a GPU that the user has hidden.
static void find_gpus(struct pool *pool) {
  struct probe probe;
  probe_run(&probe, pool->schedule->probe, PROBE_SECONDS);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  for (size_t i = 0; i < probe.gpus.count; i++) {
    size_t length = visible ? strcspn(visible, ",") : 0;
    if (length)
      words_add(&pool->devices, text_format("%.*s", (int)length, visible));
    else
      words_add(&pool->devices, text_format("%zu", i));
    if (visible) visible += length;
    if (visible && *visible == ',') visible++;
  }
  if (probe.mishap)
    pool->why_none = text_format("the NVIDIA driver %s", probe.mishap);
  else if (probe.refusal)
    pool->why_none = text_copy("this machine has no NVIDIA driver");
  else
    pool->why_none = text_copy("the NVIDIA driver finds no GPU; gputally doctor says why");
  probe_free(&probe);
}

static void stop_workers(struct pool *pool) {
  pool->is_stopping = true;
  LIST_EACH (worker, pool->workers)
    if (worker->pid) kill(worker->pid, SIGTERM);
}

// Loads the result that a worker wrote. If there is none, the whole validation stops.
static void take_result(struct pool *pool, const char *folder, json_t **result) {
  json_decref(*result);
  *result = store_load(pool->schedule->matrix, folder);
  if (*result || pool->is_stopping) return;
  error_set(pool->error, "no result could be written in %s/%s; is the disk full?",
            pool->schedule->matrix->output, folder);
  stop_workers(pool);
}

// Takes and shows the results of a task whose worker has ended.
static void finish_task(struct pool *pool, struct task task) {
  struct schedule *schedule = pool->schedule;
  if (task.tree) take_result(pool, task.tree->folder, &task.tree->result);
  if (task.tree && task.tree->result) schedule->report_progress(schedule, task.tree, NULL);
  for (struct cell *cell = task.cells; cell && cell < task.cells + task.count; cell++) {
    take_result(pool, cell->folder, &cell->result);
    if (!cell->result) continue;
    schedule->finished++;
    schedule->report_progress(schedule, NULL, cell);
  }
}

// Waits until at most `most_busy` workers are left, or none if the validation is stopping. It takes the
// results of those that end.
static void wait_until(struct pool *pool, size_t most_busy) {
  while (pool->busy > (pool->is_stopping ? 0 : most_busy)) {
    int signal = sigtimedwait(&pool->signals, NULL, &(struct timespec){.tv_sec = 1});
    if (signal > 0 && signal != SIGCHLD && !pool->is_stopping) {
      pool->schedule->signal = signal;
      stop_workers(pool);
    }
    LIST_EACH (worker, pool->workers) {
      if (!worker->pid || !waitpid(worker->pid, NULL, WNOHANG)) continue;
      worker->pid = 0;
      pool->busy--;
      finish_task(pool, worker->task);
    }
    store_note_work(pool->schedule->store);
  }
}

static bool work(const struct matrix *matrix, struct task task, struct gpu_allotment allotment) {
  if (task.tree) return work_on_build(matrix, task.tree);
  if (task.cells->check->kind == CHECK_THROUGHPUT)
    return work_on_throughput(matrix, task.cells, task.count, allotment);
  return work_on_cell(matrix, task.cells, allotment);
}

// Whether nothing may run beside the task. A build uses every core, and a timing must not be disturbed. How
// much a launcher takes is not known, so it runs alone unless the user has given a number of jobs.
static bool runs_alone(const struct pool *pool, struct task task) {
  if (task.tree) return true;
  const struct workflow *workflow = task.cells->workflow;
  if (task.cells->check->kind == CHECK_THROUGHPUT) return true;
  if (workflow->launcher.words.count) return !pool->has_given_size;
  return workflow->gpus > 1;
}

// A cell that needs at most one GPU gets that of its slot. Any other task sees them all.
static struct gpu_allotment allot_gpus(const struct pool *pool, struct task task, size_t slot) {
  struct gpu_allotment allotment = {.gpus = (unsigned)pool->devices.count, .why_none = pool->why_none};
  if (task.tree || !allotment.gpus) return allotment;
  const struct workflow *workflow = task.cells->workflow;
  if (workflow->gpus <= 1 && !workflow->launcher.words.count)
    allotment.visible = pool->devices.items[slot % allotment.gpus];
  return allotment;
}

// Waits for room, and forks a worker for the task.
static void start_task(struct pool *pool, struct task task) {
  struct schedule *schedule = pool->schedule;
  bool is_alone = runs_alone(pool, task);
  wait_until(pool, is_alone ? 0 : pool->workers.count - 1);
  if (pool->is_stopping) return;
  ASSERT(pool->busy < pool->workers.count);
  size_t slot = 0;
  while (pool->workers.items[slot].pid) slot++;
  struct gpu_allotment allotment = allot_gpus(pool, task, slot);
  schedule->report_progress(schedule, task.tree, task.cells);
  fflush(NULL); // or the worker would inherit what is buffered
  pid_t parent = getpid();
  pid_t pid = fork();
  if (!pid) {
    runner_become_worker(parent, schedule->store->marker);
    _exit(!work(schedule->matrix, task, allotment));
  }
  if (pid < 0) {
    error_set(pool->error, "cannot start a worker: %s", strerror(errno));
    stop_workers(pool);
    return;
  }
  pool->workers.items[slot] = (struct worker){pid, task};
  pool->busy++;
  if (is_alone) wait_until(pool, 0);
}

// Drops the results of a row unless each of its cells has one.
static void keep_whole_or_nothing(struct cell *row, size_t length) {
  bool is_whole = true;
  for (size_t i = 0; i < length; i++)
    if (!row[i].result) is_whole = false;
  if (is_whole) return;
  for (size_t i = 0; i < length; i++) {
    json_decref(row[i].result);
    row[i].result = NULL;
  }
}

// Takes up the results that an interrupted validation left. Timings from different hours cannot be compared,
// so a row of those is kept whole or not at all.
static void recall_results(struct schedule *schedule) {
  struct matrix *matrix = schedule->matrix;
  LIST_EACH (tree, matrix->trees) store_recall_tree(schedule->store, tree);
  LIST_EACH (cell, matrix->cells) store_recall_cell(schedule->store, cell);
  LIST_EACH (cell, matrix->cells)
    if (cell->check->kind == CHECK_THROUGHPUT && !cell->earlier)
      keep_whole_or_nothing(cell, matrix_row_length(matrix, cell));
  LIST_EACH (cell, matrix->cells)
    if (cell->result) schedule->finished++;
}

// Runs all that has no result yet: the builds, then the checks, and last the timings, a row at a time.
static void run_tasks(struct pool *pool) {
  struct matrix *matrix = pool->schedule->matrix;
  LIST_EACH (tree, matrix->trees)
    if (!tree->result) start_task(pool, (struct task){.tree = tree});
  LIST_EACH (cell, matrix->cells)
    if (!cell->result && cell->check->kind != CHECK_THROUGHPUT)
      start_task(pool, (struct task){.cells = cell, .count = 1});
  LIST_EACH (cell, matrix->cells)
    if (!cell->result && cell->check->kind == CHECK_THROUGHPUT && !cell->earlier)
      start_task(pool, (struct task){.cells = cell, .count = matrix_row_length(matrix, cell)});
  wait_until(pool, 0);
}

// How many workers may run at once: as the user says, or else one for each GPU, or else one for each core.
static size_t count_slots(const struct pool *pool) {
  if (pool->schedule->jobs) return pool->schedule->jobs;
  if (pool->devices.count) return pool->devices.count;
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores)) return 1;
  return (size_t)CPU_COUNT(&cores);
}

// SIGCHLD, and the signals that stop a validation. One that is ignored, as under nohup, stays so.
static sigset_t signals_to_await(void) {
  static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (size_t i = 0; i < COUNT_OF(stopping); i++) {
    struct sigaction action;
    if (!sigaction(stopping[i], NULL, &action) && action.sa_handler != SIG_IGN)
      sigaddset(&signals, stopping[i]);
  }
  return signals;
}

bool schedule_run(struct schedule *schedule, struct error *error) {
  struct pool pool = {.schedule = schedule, .has_given_size = schedule->jobs, .error = error};
  recall_results(schedule);
  find_gpus(&pool);
  size_t slots = count_slots(&pool);
  do {
    LIST_ADD(pool.workers)->pid = 0;
  } while (pool.workers.count < slots);

  signal(SIGCHLD, SIG_DFL); // if it were ignored, ended workers could not be waited for
  pool.signals = signals_to_await();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &pool.signals, &before);
  run_tasks(&pool);
  sigprocmask(SIG_SETMASK, &before, NULL);

  ASSERT(pool.busy == 0);
  free(pool.workers.items);
  words_free(&pool.devices);
  free(pool.why_none);
  return !pool.is_stopping;
}
