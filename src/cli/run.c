// gputally run
//
// The program runs beside an analyst, which reads its recording and reports. Their parent only
// passes on signals and waits. Whatever befalls the analyst, the program runs on.
#include "base/clock.h"
#include "base/text.h"
#include "cli/answers.h"
#include "cli/job.h"
#include "cli/kernel_cache.h"
#include "cli/launch.h"
#include "collect/live.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_SIZE_LIMIT = 256 * 1000 * 1000 };

// The reader of a pipe sees its end only when everyone has closed it, and we must not be the one left.
static void let_go_of_programs_files(int kept) {
  int nothing = open("/dev/null", O_RDWR);
  dup2(nothing, STDIN_FILENO);
  dup2(nothing, STDOUT_FILENO);
  DIR *files = opendir("/proc/self/fd");
  for (struct dirent *entry; files && (entry = readdir(files));) {
    int file = (int)strtol(entry->d_name, NULL, 10);
    if (file > STDERR_FILENO && file != kept && file != dirfd(files)) close(file);
  }
  if (files) closedir(files);
}

static bool writes_to_open_file(const struct options *options) {
  for (const char *const *path = options->files; path < options->files + FILE_COUNT; path++)
    if (*path && (text_starts_with(*path, "/dev/") || text_starts_with(*path, "/proc/"))) return true;
  return options_count_standard_output(options);
}

// The ends are moved above the standard streams, which may have been closed.
static bool open_pipe(int ends[2]) {
  if (pipe(ends)) return false;
  for (int i = 0; i < 2; i++) {
    int moved = fcntl(ends[i], F_DUPFD, STDERR_FILENO + 1);
    close(ends[i]);
    ends[i] = moved;
  }
  return ends[0] >= 0 && ends[1] >= 0;
}

// Under a launcher, the report may be another rank's to make, or this one's to make for all.
static int report(struct request *request, struct job *job, struct history *history, bool failed,
                  const struct error *trouble) {
  struct words runs = {0};
  enum job_duty duty = job_leave(job, failed || trouble, &runs);
  int status = 0;
  if (duty == JOB_REPORT_OWN) {
    request->writes_text_only = job->folder;
    status = conclude(request, history, stderr, trouble);
    if (job->folder)
      fprintf(stderr, "gputally: that is rank %u alone; gputally report on the -o folder has every rank\n",
              job->rank.number);
  }
  if (duty == JOB_REPORT_ALL)
    status = report_on_recordings(request, (char *[]){job->output, NULL}, &runs, stderr);
  if (duty != JOB_REPORT_OWN && trouble && complain(trouble) && status != EXIT_FINDINGS)
    status = EXIT_TROUBLE;
  words_free(&runs);
  job_free(job);
  return status;
}

static int analyse(struct request *request, struct job *job, struct live_run *run, uint64_t origin) {
  const struct options *options = request->options;
  if (!options->debuginfod) unsetenv("DEBUGINFOD_URLS");
  struct rlimit files; // it keeps two open for each live process
  if (!getrlimit(RLIMIT_NOFILE, &files))
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  char *command = text_format("%s", options->operands[0]);
  for (char **word = options->operands + 1; *word && strlen(command) < 1000; word++)
    text_append(&command, " %s", *word);
  run->command = command;

  struct answerer answerer = {options, &request->suppressions, run->folder->path};
  struct history history = {.answer = answer_question, .answer_context = &answerer};
  run->size_limit = options->size_limit ? options->size_limit : DEFAULT_SIZE_LIMIT;
  struct error error;
  if (!job->folder) trace_file_begin(&request->trace, options->files[FILE_TRACE], origin, &history);
  bool kept = live_follow(run, &history, &error);
  run_folder_remove(run->folder);
  int status = report(request, job, &history, run->status != 0, kept ? NULL : &error);
  history_free(&history);
  free(command);
  return status;
}

static void copy_globs(char *to, const char *globs) {
  if (globs) memcpy(to, globs, strlen(globs) + 1);
}

static void pass_on_options(const struct options *options, struct control *control) {
  if (options->run_options & RUN_KERNELS) kernel_cache_prepare(control);
  copy_globs(control->kernel_filter, options->kernel_filter);
  copy_globs(control->hidden_symbols, options->hidden_symbols);
  copy_globs(control->steps, options->steps);
  copy_globs(control->scopes, options->scopes);
  control->driver_release = options->driver;
  LIST_EACH (function, options->pool_functions)
    memcpy(&control->pool_functions[control->pool_function_count++], function, sizeof *function);
}

static uint32_t run_options_of(const struct options *options) {
  return options->run_options | (options->profile || options->files[FILE_TRACE] ? RUN_PROFILE | RUN_TIMED
                                 : options->files[FILE_HTML]                    ? RUN_TIMED
                                                                                : 0);
}

int command_run(struct request *request) {
  const struct options *options = request->options;
  struct inherited_signals inherited;
  signals_take_over(&inherited);
  struct error error;
  struct run_folder folder;
  if (!run_folder_create(&folder, options->output, run_options_of(options), &error)) return complain(&error);
  pass_on_options(options, folder.control);
  int status, news[2] = {-1, -1};
  uint64_t origin = timing_now(), began = clock_steady();
  pid_t program = launch(options->operands, &folder, &inherited, &status, &error);
  if (program < 0) {
    complain(&error);
    run_folder_remove(&folder);
    return status;
  }
  struct job job;
  job_join(&job, &folder, options->files, FILE_COUNT);
  if (job.rank.count && !job.folder) request->rank_began = origin;
  pid_t analyst = open_pipe(news) ? fork() : -1;
  if (!analyst) {
    close(news[1]);
    if (!writes_to_open_file(options)) let_go_of_programs_files(news[0]);
    return analyse(request, &job,
                   &(struct live_run){.folder = &folder, .program = program, .began = began, .news = news[0]},
                   origin);
  }
  job_free(&job);
  if (analyst < 0) error_set(&error, "cannot start the analysis: %s", strerror(errno));

  let_go_of_programs_files(news[1]);
  int ended = signals_await_program(program), analysed = SIGKILL;
  if (analyst > 0 && write(news[1], &ended, sizeof ended) > 0) analysed = signals_await_analyst(analyst);
  if (analyst > 0 && WIFSIGNALED(analysed))
    error_set(&error, "the analysis did not finish: %s", strsignal(WTERMSIG(analysed)));
  status = WIFEXITED(analysed) ? WEXITSTATUS(analysed) : complain(&error);
  if (status == EXIT_UNCHECKED && WIFEXITED(ended) && WEXITSTATUS(ended) == EXIT_NOT_FOUND)
    fputs("gputally: if the loader refused the program, gputally doctor PROGRAM says why\n", stderr);
  folder.control->closed = true;
  if (WIFEXITED(analysed) || !options->output) run_folder_remove(&folder); // else `report` can still read it
  return WIFSIGNALED(ended)   ? EXIT_BY_SIGNAL + WTERMSIG(ended)
         : WEXITSTATUS(ended) ? WEXITSTATUS(ended)
                              : status;
}
