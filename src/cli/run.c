// gputally run
//
// The program runs beside an analyst, which reads its recording and reports. Their parent only
// passes on signals and waits. Whatever befalls the analyst, the program runs on.
#include "analyse/collect/live.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/answers.h"
#include "cli/files.h"
#include "cli/janitor.h"
#include "cli/job.h"
#include "cli/kernel_cache.h"
#include "cli/launch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_SIZE_LIMIT = 256 * 1000 * 1000, COMMAND_BYTES = 1000 };

static bool writes_to_open_file(const struct options *options) {
  for (const char *const *path = options->files; path < options->files + FILE_COUNT; path++)
    if (*path && whole_file_is_stream(*path)) return true;
  return false;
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
  if (duty == JOB_REPORT_ALL) {
    if (!job->is_partial) request->rank_began = 0; // a whole job's report replaces that of any part
    status = report_on_recordings(request, (char *[]){job->output, NULL}, &runs, stderr);
  }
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
  char *command = text_format("%s" COMMAND_WORD_END, options->operands[0]);
  for (char **word = options->operands + 1; *word && strlen(command) < COMMAND_BYTES; word++)
    text_append(&command, "%.*s" COMMAND_WORD_END, COMMAND_BYTES, *word);
  run->command = command;

  struct answerer answerer = {options, &request->suppressions, run->folder->path};
  struct history history = {.answer = answer_question, .answer_context = &answerer};
  run->size_limit = options->size_limit ? options->size_limit : DEFAULT_SIZE_LIMIT;
  struct error error;
  if (!job->folder) trace_file_begin(&request->trace, &request->outputs, origin, &history);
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
  if (options->profile || options->files[FILE_TRACE]) return options->run_options | RUN_PROFILE | RUN_TIMED;
  return options->run_options | (options->files[FILE_HTML] ? RUN_TIMED : 0);
}

// `program` and `analysis` are wait statuses, and `request` is a signal that asked gputally to end, or 0.
static int final_status(int program, int analysis, int request) {
  if (request == SIGINT || (WIFSIGNALED(program) && WTERMSIG(program) == SIGINT)) signals_die_by(SIGINT);
  if (WIFSIGNALED(program)) return EXIT_BY_SIGNAL + WTERMSIG(program);
  if (WEXITSTATUS(program)) return WEXITSTATUS(program);
  if (WIFEXITED(analysis)) return WEXITSTATUS(analysis);
  return request ? EXIT_BY_SIGNAL + request : EXIT_TROUBLE;
}

int command_run(struct request *request) {
  const struct options *options = request->options;
  struct inherited_signals inherited;
  signals_take_over(&inherited);
  struct error error;
  struct run_folder folder;
  if (!run_folder_create(&folder, options->output, run_options_of(options), &error)) return complain(&error);
  pass_on_options(options, folder.control);
  struct janitor janitor = janitor_start(&folder);
  int status, news[2] = {-1, -1};
  uint64_t origin = timing_now(), began = clock_steady();
  pid_t program = launch(options->operands, &folder, &inherited, &status, &error);
  if (program < 0) {
    complain(&error);
    run_folder_remove(&folder);
    janitor_dismiss(janitor);
    return status;
  }
  struct job job;
  job_join(&job, &folder, options->files, FILE_COUNT);
  if (job.rank.count) request->rank_began = origin;
  pid_t analyst = pipe(news) ? -1 : fork();
  if (!analyst) {
    close(news[1]);
    if (!writes_to_open_file(options)) files_let_go((int[]){news[0], janitor.line, -1});
    return analyse(request, &job,
                   &(struct live_run){.folder = &folder, .program = program, .began = began, .news = news[0]},
                   origin);
  }
  job_free(&job);
  if (analyst < 0) error_set(&error, "cannot start the analysis: %s", strerror(errno));

  files_let_go((int[]){news[1], janitor.line, -1});
  int ended = signals_await_program(program);
  int analysed = SIGKILL, end_request = 0;
  if (analyst > 0 && write(news[1], &ended, sizeof ended) > 0)
    analysed = signals_await_analyst(analyst, &end_request);
  if (analyst > 0 && WIFSIGNALED(analysed))
    error_set(&error, "the analysis did not finish: %s",
              strsignal(end_request ? end_request : WTERMSIG(analysed)));
  if (WIFSIGNALED(analysed)) complain(&error);
  if (analysed == W_EXITCODE(EXIT_UNCHECKED, 0) && ended == W_EXITCODE(EXIT_NOT_FOUND, 0))
    fputs("gputally: if the loader refused the program, gputally doctor PROGRAM says why\n", stderr);
  folder.control->closed = true;
  if (WIFEXITED(analysed) || !options->output) run_folder_remove(&folder); // else `report` can still read it
  janitor_dismiss(janitor);
  return final_status(ended, analysed, end_request);
}
