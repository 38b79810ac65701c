// Assembles one text of PTX with the driver's own compiler, within limits on time and memory. It is a program
// of its own so that the compiler's crashes cannot reach the user's. format/assembler_protocol.h has its
// usage.
//
// The driver's library has the interface of the toolkit's nvPTXCompiler.h, which needs no GPU and no context.
#include "format/assembler_protocol.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { CHANNEL = 0, FIRST_OPTION = 4, USAGE_ERROR = 2 };
enum { COMPILER_OUT_OF_MEMORY = 5 }; // NVPTXCOMPILE_ERROR_OUT_OF_MEMORY
enum { PATIENCE_WHEN_BUSY = 5 }; // how many times the limit may pass on a machine that gives us little time

// A pair of the compiler's functions that give one of its results. Like all of them, they return 0 on
// success.
struct getter {
  int (*size)(void *job, size_t *bytes);
  int (*content)(void *job, char *buffer);
};

struct compiler {
  int (*create)(void **job, size_t bytes, const char *ptx);
  int (*compile)(void *job, int option_count, char **options);
  struct getter code, errors, remarks;
};

struct bytes {
  char *start;
  size_t count;
};

static void send_all(const void *start, size_t count) {
  for (const char *rest = start; count;) {
    ssize_t sent = write(CHANNEL, rest, count);
    if (sent <= 0) _exit(EXIT_FAILURE);
    rest += sent;
    count -= (size_t)sent;
  }
}

static _Noreturn void reply(enum assembler_status status, struct bytes code, const char *messages) {
  struct assembler_reply header = {status, code.count, strlen(messages)};
  send_all(&header, sizeof header);
  send_all(code.start, code.count);
  send_all(messages, header.message_bytes);
  _exit(EXIT_SUCCESS);
}

static _Noreturn void fail(enum assembler_status status, const char *messages) {
  reply(status, (struct bytes){0}, messages);
}

// The checker starts us with all signals blocked. Most stay so: what the user sends is for the program.
static void handle(int signal_number, void (*handler)(int)) {
  sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
  sigset_t only_this;
  sigemptyset(&only_this);
  sigaddset(&only_this, signal_number);
  sigprocmask(SIG_UNBLOCK, &only_this, NULL);
}

static void die_by(int signal_number) {
  handle(signal_number, SIG_DFL);
  raise(signal_number);
}

static time_t limit_in_seconds;

// Only the time in which the compiler could run counts, so that a busy machine costs no kernel its checks.
// One that waits for ever is ended too, but later.
static void check_time(int signal_number) {
  static time_t seconds_passed;
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  if (++seconds_passed < limit_in_seconds) return;
  if (used.tv_sec >= limit_in_seconds) die_by(SIGXCPU);
  if (seconds_passed >= limit_in_seconds * PATIENCE_WHEN_BUSY) die_by(signal_number);
}

static void limit_time(time_t seconds) {
  limit_in_seconds = seconds;
  handle(SIGALRM, check_time);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_interval.tv_sec = 1, .it_value.tv_sec = 1}, NULL);
}

// The compiler does not always check its allocations, so a crash close to the limit is put down to memory.
static void explain_crash(int signal_number) {
  enum { SPARE_BYTES = 128 << 20 };
  bool was_refused = errno == ENOMEM || errno == EAGAIN; // the second is for a new thread
  if (was_refused || mmap(NULL, SPARE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
    fail(ASSEMBLER_LACKED_MEMORY, "");
  die_by(signal_number);
}

// Threads' stacks count towards the limit, and would otherwise be as large as the user's own.
static void limit_stacks(void) {
  enum { STACK_BYTES = 16 << 20 };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_setattr_default_np(&attributes);
}

// If the machine or the job runs out of memory before the limit is reached, the kernel is asked to end this
// process first, and not the user's.
static void limit_memory(rlim_t megabytes) {
  handle(SIGSEGV, explain_crash);
  handle(SIGABRT, explain_crash);
  limit_stacks();
  struct rlimit limit;
  if (!getrlimit(RLIMIT_AS, &limit) && megabytes << 20 < limit.rlim_cur) {
    limit.rlim_cur = megabytes << 20;
    setrlimit(RLIMIT_AS, &limit);
  }
  FILE *score = fopen("/proc/self/oom_score_adj", "w");
  if (!score) return;
  fputs("1000", score);
  fclose(score);
}

// A crash leaves no core file, and nothing that the compiler prints reaches the user.
static void keep_quiet(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  prctl(PR_SET_DUMPABLE, 0);
  int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDOUT_FILENO);
  dup2(nowhere, STDERR_FILENO);
}

// A zero follows the text.
static struct bytes receive_ptx(void) {
  enum { STEP = 1 << 20 };
  struct bytes ptx = {0};
  for (;;) {
    ptx.start = realloc(ptx.start, ptx.count + STEP + 1);
    if (!ptx.start) fail(ASSEMBLER_LACKED_MEMORY, "");
    ssize_t received = read(CHANNEL, ptx.start + ptx.count, STEP);
    if (received < 0) _exit(EXIT_FAILURE);
    ptx.count += (size_t)received;
    ptx.start[ptx.count] = '\0';
    if (!received) return ptx;
  }
}

static void *find_function(void *library, const char *name) {
  void *function = dlsym(library, name);
  if (!function) fail(ASSEMBLER_LACKED_LIBRARY, dlerror());
  return function;
}

static struct compiler load_compiler(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library) fail(ASSEMBLER_LACKED_LIBRARY, dlerror());
  return (struct compiler){
      .create = find_function(library, "nvPTXCompilerCreate"),
      .compile = find_function(library, "nvPTXCompilerCompile"),
      .code.size = find_function(library, "nvPTXCompilerGetCompiledProgramSize"),
      .code.content = find_function(library, "nvPTXCompilerGetCompiledProgram"),
      .errors.size = find_function(library, "nvPTXCompilerGetErrorLogSize"),
      .errors.content = find_function(library, "nvPTXCompilerGetErrorLog"),
      .remarks.size = find_function(library, "nvPTXCompilerGetInfoLogSize"),
      .remarks.content = find_function(library, "nvPTXCompilerGetInfoLog"),
  };
}

// A zero follows the result, which is empty if the compiler has none.
static struct bytes get(struct getter getter, void *job) {
  struct bytes result = {0};
  if (getter.size(job, &result.count)) result.count = 0;
  result.start = calloc(result.count + 1, 1);
  if (!result.start) fail(ASSEMBLER_LACKED_MEMORY, "");
  if (result.count && getter.content(job, result.start)) result.count = 0;
  return result;
}

int main(int argc, char **argv) {
  if (argc < FIRST_OPTION) {
    fputs("gputally starts this program itself, under --kernels\n", stderr);
    return USAGE_ERROR;
  }
  limit_time(strtol(argv[2], NULL, 10));
  struct compiler compiler = load_compiler(argv[1]);
  limit_memory(strtoul(argv[3], NULL, 10));
  keep_quiet();
  struct bytes ptx = receive_ptx();

  void *job = NULL;
  int result = compiler.create(&job, ptx.count, ptx.start);
  if (!result) result = compiler.compile(job, argc - FIRST_OPTION, argv + FIRST_OPTION);
  if (!result) reply(ASSEMBLER_SUCCEEDED, get(compiler.code, job), get(compiler.remarks, job).start);
  const char *errors = get(compiler.errors, job).start;
  bool lacked_memory = result == COMPILER_OUT_OF_MEMORY || strstr(errors, "Memory allocation failure");
  fail(lacked_memory ? ASSEMBLER_LACKED_MEMORY : ASSEMBLER_REFUSED, errors);
}
