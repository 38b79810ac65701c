// gputally run
//
// A run is three processes. The program runs beside the analyst, a fork of gputally that reads its recording
// and reports. Their parent, the supervisor, only passes on signals and waits. So if the analyst fails, the
// program runs on.
#include "analyse/collect/live.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/answers.h"
#include "cli/earlier_runs.h"
#include "cli/files.h"
#include "cli/janitor.h"
#include "cli/job.h"
#include "cli/kernel_cache.h"
#include "cli/launch.h"
#include "cli/mistakes.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_SIZE_LIMIT = 256 * 1000 * 1000, COMMAND_BYTES = 1000 };

// Whether a report goes to a descriptor that gputally was started with, such as standard output.
static bool writes_to_open_file(const struct options *options) {
  for (enum output_file which = 0; which < FILE_COUNT; which++)
    if (options->files[which] && whole_file_is_stream(options->files[which])) return true;
  return false;
}

// Under a launcher, the report may be another rank's to make, or this one's to make for all. `origin` is
// the start of the run, by timing_now.
static int report(struct request *request, struct job *job, struct history *history, uint64_t origin,
                  bool failed, const struct error *trouble) {
  struct words runs = {0};
  enum job_duty duty = job_leave(job, failed || trouble, &runs);
  if (duty != JOB_REPORT_NOTHING) earlier_runs_set_aside(request->options, history, origin);
  int status = 0;
  if (duty == JOB_REPORT_OWN) {
    request->writes_text_only = job->folder != NULL; // the files are for the whole job's report
    status = conclude(request, history, stderr, trouble);
    if (job->folder)
      fprintf(stderr, "gputally: that is rank %u alone; gputally report on the -o folder has every rank\n",
              job->rank.number);
  }
  if (duty == JOB_REPORT_ALL) {
    if (!job->is_partial) request->rank_began = 0; // a whole job's report replaces that of any part
    status = report_on_recordings(request, (char *[]){job->output, NULL}, &runs, stderr);
  }
  if (duty != JOB_REPORT_OWN && trouble) {
    complain(trouble);
    if (status != EXIT_FINDINGS) status = EXIT_TROUBLE;
  }
  words_free(&runs);
  job_free(job);
  return status;
}

// The analyst keeps two files open for each live process.
static void raise_open_file_limit(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files)) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// The program's command line in the form that recordings have, cut if it is very long.
static char *recorded_command(char *const *words) {
  char *command = text_format("%s" COMMAND_WORD_END, words[0]);
  for (char *const *word = words + 1; *word && strlen(command) < COMMAND_BYTES; word++)
    text_append(&command, "%.*s" COMMAND_WORD_END, COMMAND_BYTES, *word);
  return command;
}

// All that the analyst does. `origin` is the start of the run, by timing_now. Returns its exit status.
static int analyse(struct request *request, struct job *job, struct live_run *run, uint64_t origin) {
  const struct options *options = request->options;
  if (!options->debuginfod) unsetenv("DEBUGINFOD_URLS");
  raise_open_file_limit();
  char *command = recorded_command(options->operands);
  run->command = command;
  run->size_limit = options->size_limit ? options->size_limit : DEFAULT_SIZE_LIMIT;

  struct answerer answerer = {
      .options = options, .suppressions = &request->suppressions, .folder = run->folder->path};
  struct history history = {.answer = answer_question, .answer_context = &answerer};
  struct error error;
  if (!job->folder) trace_file_begin(&request->trace, &request->outputs, origin, &history);
  bool is_followed = live_follow(run, &history, &error);
  run_folder_remove(run->folder);
  int status = report(request, job, &history, origin, run->status != 0, is_followed ? NULL : &error);
  history_free(&history);
  free(command);
  return status;
}

// Copies a text, which may be NULL, into a field of the control file. Longer ones were refused as options.
static void copy_setting(char *field, size_t size, const char *text) {
  if (!text) return;
  ASSERT(strlen(text) < size);
  memcpy(field, text, strlen(text) + 1);
}

// Puts the options that the program's processes need into the control file.
static void pass_on_options(const struct options *options, struct control *control) {
  if (options->run_options & RUN_KERNELS) kernel_cache_prepare(control);
  copy_setting(control->kernel_filter, sizeof control->kernel_filter, options->kernel_filter);
  copy_setting(control->kernel_exclusions, sizeof control->kernel_exclusions, options->kernel_exclusions);
  control->instrument = options->instrument;
  control->assembler_seconds = options->assembler_seconds;
  control->assembler_megabytes = options->assembler_megabytes;
  copy_setting(control->hidden_symbols, sizeof control->hidden_symbols, options->hidden_symbols);
  copy_setting(control->steps, sizeof control->steps, options->steps);
  copy_setting(control->scopes, sizeof control->scopes, options->scopes);
  control_set_log_path(control, log_path);
  control->driver_release = options->driver;
  ASSERT(options->pool_functions.count <= POOL_FUNCTION_LIMIT);
  LIST_EACH (function, options->pool_functions)
    memcpy(&control->pool_functions[control->pool_function_count++], function, sizeof *function);
}

// Some reports need more to be recorded than the options say: a trace needs a profile, and HTML needs times.
static uint32_t run_options_of(const struct options *options) {
  uint32_t run_options = options->run_options;
  if (options->profile || options->files[FILE_TRACE]) run_options |= RUN_PROFILE | RUN_TIMED;
  if (options->files[FILE_HTML]) run_options |= RUN_TIMED;
  return run_options;
}

// What a reader of the log needs to know of the machine and the options.
static void log_circumstances(uint32_t run_options) {
  static const struct {
    uint32_t option;
    const char *name;
  } names[] = {{RUN_KERNELS, "--kernels"},
               {RUN_ALL_API_ERRORS, "--api-errors all"},
               {RUN_PRETEND_DEVICE, "--pretend-device"},
               {RUN_REPAIR, "--repair"},
               {RUN_PROFILE, "--profile"}};
  struct utsname system;
  if (!log_path || uname(&system)) return;
  LOG("Linux %s on %s, with glibc %s", system.release, system.machine, gnu_get_libc_version());
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (run_options & names[i].option) LOG("runs with %s", names[i].name);
}

// How the supervisor's two children ended.
struct endings {
  int program, analyst; // wait statuses
  int end_request;      // a signal that asked gputally to end during the analysis, or 0
};

// The program's own failure comes before the analyst's verdict.
static int final_status(struct endings endings) {
  int program_signal = WIFSIGNALED(endings.program) ? WTERMSIG(endings.program) : 0;
  if (endings.end_request == SIGINT || program_signal == SIGINT) signals_die_by(SIGINT);
  if (program_signal) return EXIT_BY_SIGNAL + program_signal;
  if (WEXITSTATUS(endings.program)) return WEXITSTATUS(endings.program);
  if (WIFEXITED(endings.analyst)) return WEXITSTATUS(endings.analyst);
  if (endings.end_request) return EXIT_BY_SIGNAL + endings.end_request;
  return EXIT_TROUBLE;
}

// For each second of the run. It speaks once, and only of a search that lasts.
static void point_out_long_search(const void *data) {
  enum { PATIENCE_SECONDS = 3 };
  static unsigned seconds;
  const struct control *control = data;
  if (control->culprit_searches && ++seconds == PATIENCE_SECONDS)
    fputs("gputally: note: the assembler failed on a module with its checks, so the program waits while the "
          "kernels at fault are looked for; --log FILE shows each step\n",
          stderr);
}

// Waits for the program, sends its wait status to the analyst through `status_pipe`, and waits for the
// analyst. `analyst` is -1 if it could not be started, and `start_failure` is then the errno. `watched` is
// the control file, or NULL if nothing is to be said of the run's progress.
static struct endings supervise(pid_t program, pid_t analyst, int status_pipe, int start_failure,
                                const struct control *watched) {
  struct endings endings = {.analyst = W_EXITCODE(0, SIGKILL)};
  endings.program = signals_await_program(program, watched ? point_out_long_search : NULL, watched);
  if (WIFSIGNALED(endings.program))
    LOG("the program was ended by signal %d", WTERMSIG(endings.program));
  else
    LOG("the program exited with status %d", WEXITSTATUS(endings.program));

  struct error error;
  if (analyst < 0) {
    error_set(&error, "cannot start the analysis: %s", strerror(start_failure));
    complain(&error);
    return endings;
  }
  if (write(status_pipe, &endings.program, sizeof endings.program) > 0)
    endings.analyst = signals_await_analyst(analyst, &endings.end_request);
  if (WIFSIGNALED(endings.analyst)) {
    int signal = endings.end_request ? endings.end_request : WTERMSIG(endings.analyst);
    error_set(&error, "the analysis did not finish: %s", strsignal(signal));
    complain(&error);
  }
  if (endings.analyst == W_EXITCODE(EXIT_UNCHECKED, 0) && endings.program == W_EXITCODE(EXIT_NOT_FOUND, 0))
    fputs("gputally: if the loader refused the program, gputally doctor PROGRAM says why\n", stderr);
  return endings;
}

// Makes the run's folder, with the options in its control file, and starts the log.
static bool prepare(const struct request *request, struct run_folder *folder, struct error *error) {
  const struct options *options = request->options;
  if (!run_folder_create(folder, options->output, run_options_of(options), error)) return false;
  if (!outputs_start_log(&request->outputs, error)) { // only now, since it may be inside the folder of -o
    run_folder_remove(folder);
    return false;
  }
  log_circumstances(run_options_of(options));
  if (options->config.path) LOG("takes options from %s", options->config.path);
  pass_on_options(options, folder->control);
  return true;
}

// Only one rank of a job says it.
static void point_out_late_option(const struct options *options) {
  char *hint = mistakes_find_late_option(options);
  if (hint && !options->quiet && rank_of_environment().number == 0)
    fprintf(stderr, "gputally: note: %s\n", hint);
  free(hint);
}

// This returns twice: in the analyst, and in the supervisor.
int command_run(struct request *request) {
  const struct options *options = request->options;
  struct inherited_signals inherited;
  signals_take_over(&inherited);
  struct error error;
  struct run_folder folder;
  if (!prepare(request, &folder, &error)) return complain(&error);
  struct janitor janitor = janitor_start(&folder);

  uint64_t origin = timing_now();
  uint64_t began = clock_steady();
  int launch_status;
  pid_t program = launch(options->operands, &folder, &inherited, &launch_status, &error);
  if (program < 0) {
    complain(&error);
    run_folder_remove(&folder);
    janitor_dismiss(janitor);
    return launch_status;
  }
  struct job job;
  const char *reports[FILE_COUNT];
  memcpy(reports, options->files, sizeof reports);
  reports[FILE_LOG] = NULL; // ranks that have a log each still report together
  job_join(&job, &folder, reports, FILE_COUNT);
  if (job.rank.count) request->rank_began = origin;

  int status_pipe[2] = {-1, -1};
  pid_t analyst = pipe(status_pipe) ? -1 : fork();
  int start_failure = errno;
  if (analyst == 0) {
    close(status_pipe[1]);
    if (!writes_to_open_file(options)) files_close_all_but((int[]){status_pipe[0], janitor.lifeline, -1});
    struct live_run run = {.folder = &folder, .program = program, .began = began, .news = status_pipe[0]};
    return analyse(request, &job, &run, origin);
  }
  job_free(&job);
  files_close_all_but((int[]){status_pipe[1], janitor.lifeline, -1});
  bool tells_of_progress = (options->run_options & RUN_KERNELS) && !options->quiet;
  struct endings endings =
      supervise(program, analyst, status_pipe[1], start_failure, tells_of_progress ? folder.control : NULL);
  point_out_late_option(options);

  folder.control->closed = true;
  // If the analyst was killed, `gputally report` can still read the spools that it left in the folder of -o.
  if (WIFEXITED(endings.analyst) || !options->output) run_folder_remove(&folder);
  janitor_dismiss(janitor);
  return final_status(endings);
}
