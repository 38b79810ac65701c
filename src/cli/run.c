// gputally run
//
// Three processes: the program; an analyst that reads its recording and reports; and their parent, which only
// passes on signals and waits. Whatever befalls the analyst, the program runs on.
#include "base/text.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "collect/live.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// Job control's signals are not among them: they stop us together with the program, as the shell expects.
static sigset_t relayed_signals(void) {
  static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
                                SIGUSR2, SIGALRM, SIGPIPE, SIGURG,  SIGWINCH, SIGXCPU};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < COUNT_OF(numbers); i++) sigaddset(&set, numbers[i]);
  for (int number = SIGRTMIN; number <= SIGRTMAX; number++) sigaddset(&set, number);
  return set;
}

static int analyse(const struct options *options, struct suppressions *suppressions, struct live_run *run) {
  if (!options->debuginfod) unsetenv("DEBUGINFOD_URLS");
  struct rlimit files; // it keeps two open for each live process
  if (!getrlimit(RLIMIT_NOFILE, &files))
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  char *command = text_format("%s", options->operands[0]);
  for (char **word = options->operands + 1; *word && strlen(command) < 1000; word++)
    text_append(&command, " %s", *word);
  run->command = command;

  struct history history = {0};
  struct error error;
  bool kept = live_follow(run, &history, &error);
  run_folder_remove(run->folder);
  int status = conclude(options, suppressions, &history, stderr, kept ? NULL : &error);
  history_free(&history);
  free(command);
  return status;
}

// The terminal sends its signals to the program too, so only those that someone sent to us alone go on.
static int supervise(pid_t program, const sigset_t *relayed) {
  int status;
  while (waitpid(program, &status, WNOHANG) != program) {
    siginfo_t signal;
    if (sigwaitinfo(relayed, &signal) < 0 || signal.si_signo == SIGCHLD || signal.si_pid == program) continue;
    if (signal.si_code <= SI_USER || signal.si_signo == SIGALRM ||
        (signal.si_signo == SIGHUP && getsid(0) == getpid()))
      kill(program, signal.si_signo);
  }
  return status;
}

// Whatever ended the program must not end its report, but a further Ctrl-C does.
static int await_analyst(pid_t analyst, const sigset_t *relayed) {
  int status;
  while (sigtimedwait(relayed, NULL, &(struct timespec){0}) > 0) continue;
  while (waitpid(analyst, &status, WNOHANG) != analyst)
    if (sigwaitinfo(relayed, NULL) == SIGINT) kill(analyst, SIGKILL);
  return status;
}

int command_run(const struct options *options, struct suppressions *suppressions) {
  struct inherited_signals inherited;
  sigset_t relayed = relayed_signals();
  sigprocmask(SIG_BLOCK, &relayed, &inherited.mask);
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inherited.on_child);
  sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &inherited.on_file_size);

  struct error error;
  struct run_folder folder;
  if (!run_folder_create(&folder, options->output, options->run_options, &error)) return complain(&error);
  int status, news[2] = {-1, -1};
  pid_t program = launch(options->operands, &folder, &inherited, &status, &error);
  if (program < 0) {
    complain(&error);
    run_folder_remove(&folder);
    return status;
  }
  pid_t analyst = pipe2(news, O_CLOEXEC) ? -1 : fork();
  if (!analyst) {
    close(news[1]);
    return analyse(options, suppressions,
                   &(struct live_run){.folder = &folder, .program = program, .news = news[0]});
  }
  if (analyst < 0) error_set(&error, "cannot start the analysis: %s", strerror(errno));

  int ended = supervise(program, &relayed), analysed = SIGKILL;
  if (analyst > 0 && write(news[1], &ended, sizeof ended) > 0) analysed = await_analyst(analyst, &relayed);
  if (analyst > 0 && WIFSIGNALED(analysed))
    error_set(&error, "the analysis did not finish: %s", strsignal(WTERMSIG(analysed)));
  status = WIFEXITED(analysed) ? WEXITSTATUS(analysed) : complain(&error);
  folder.control->closed = true;
  if (WIFEXITED(analysed) || !options->output) run_folder_remove(&folder); // else `report` can still read it
  return WIFSIGNALED(ended)   ? EXIT_BY_SIGNAL + WTERMSIG(ended)
         : WEXITSTATUS(ended) ? WEXITSTATUS(ended)
                              : status;
}
