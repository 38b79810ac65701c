// Lives and ends in the way that its first argument names.
#include <dlfcn.h>
#include <limits.h>
#include <openacc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char **arguments;

static void churn(long pairs) {
  for (long i = 0; i < pairs; i++) acc_free(acc_malloc(64 + i % 256));
}

static void stale(void) {
  void *block = malloc(80);
  acc_copyin(block, 80); // the stale mapping
  free(block);
}

static void say(const char *word) { puts(word), fflush(stdout); }
static void *churn_for_ever(void *unused) {
  for (;;) churn(100);
  return unused;
}
static void *churn_briefly(void *unused) { return churn(20), unused; }
static void start_churning(void) {
  pthread_t thread;
  for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, churn_for_ever, NULL);
}

static void clean(void) { churn(arguments[2] ? atol(arguments[2]) : 1), say("done"); }
static void leak(void) { (void)acc_malloc(100); }
static void fail(void) { leak(), exit(7); }
static void crash(void) { stale(), leak(), churn(20000), raise(SIGSEGV); }
static void hold(void) { stale(), leak(), churn(20000), say("ready"), pause(); }
static void idle(void) { pause(); }
static void hold_one(void) { stale(), say("ready"), pause(); }
static void busy(void) { stale(), start_churning(), say("ready"), pause(); }
static void exec(void) {
  leak(), execl("/nowhere", "", NULL), leak(), execl(arguments[0], arguments[0], "leak", NULL);
}
static void hard_exit(void) { leak(), _exit(0); }
static void lost_release(void) {
  void *block = acc_malloc(100);
  churn(200000), acc_free(block), say("done");
}

static void close_all(void) {
  churn(1);
  for (int file = 3; file < 1024; file++) close(file);
  if (chdir("/")) exit(9);
  churn(50000), leak();
}

static void killed_child(void) {
  if (!fork()) leak(), raise(SIGKILL);
  wait(NULL);
}

static void child_frees_parents(void) {
  void *block = acc_malloc(100);
  if (!fork()) acc_free(block), exit(0);
  wait(NULL), acc_free(block);
}

static void late_child(void) {
  if (!fork()) leak(), usleep(300000), exit(0);
  usleep(100000);
}

static void fork_among_threads(void) {
  churn(1); // libgomp loads its plugins now; a child that is forked meanwhile dies, with or without gputally
  start_churning();
  for (int i = 0; i < 30; i++) {
    if (!fork()) leak(), _exit(0);
    wait(NULL);
  }
  raise(SIGKILL);
}

static void many_small_threads(void) {
  static pthread_t threads[300];
  pthread_attr_t small;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
  for (int i = 0; i < 300; i++) pthread_create(&threads[i], &small, churn_briefly, NULL);
  for (int i = 0; i < 300; i++) pthread_join(threads[i], NULL);
}

static void *allocate_while_cancelled(void *finished) {
  pthread_cancel(pthread_self());
  churn(1), stale();
  return finished;
}

static void cancelled(void) {
  pthread_t thread;
  void *result;
  pthread_create(&thread, NULL, allocate_while_cancelled, NULL), pthread_join(thread, &result);
  say(result ? "cancelled" : "finished");
}

static void loader_error(void) {
  dlopen("nothing.so", RTLD_NOW), churn(1), stale();
  for (int i = 0; i < 2; i++) say(dlerror() ? "error" : "none");
}

static void host_double_free(void) {
  void *volatile block = malloc(8);
  stale(), free(block), free(block);
}

static void two_preloads(void) {
  size_t count = 0;
  while (__environ[count]) count++;
  char **longer = memcpy(calloc(count + 2, sizeof *longer), __environ, count * sizeof *longer);
  longer[count] = "LD_PRELOAD=";
  churn(1), execle(arguments[0], arguments[0], "leak", NULL, longer), free(longer);
}
static void two_run_folders(void) {
  size_t count = 0;
  while (__environ[count]) count++;
  char **longer = calloc(count + 2, sizeof *longer);
  memcpy(longer + 1, __environ, count * sizeof *longer);
  longer[0] = "GPUTALLY_RUN=";
  churn(1), execle(arguments[0], arguments[0], "leak", NULL, longer), free(longer);
}
static void scrubbed_search(void) { churn(1), clearenv(), execlp(arguments[2], arguments[2], NULL); }
static void closes_output(void) { churn(1), say("ready"), fclose(stdout), pause(); }

static void count_interrupts(void) {
  sigset_t interrupt;
  sigemptyset(&interrupt), sigaddset(&interrupt, SIGINT), sigprocmask(SIG_BLOCK, &interrupt, NULL);
  churn(1), printf("terminal %d\n", isatty(0) && tcgetpgrp(0) == getpgrp()), say("ready");
  int count = sigwaitinfo(&interrupt, NULL) > 0;
  while (sigtimedwait(&interrupt, NULL, &(struct timespec){0, 300000000}) > 0) count++;
  printf("interrupts %d\n", count);
}

int main(int argc, char **argv) {
#define WAY(name)                                                                                            \
  { #name, name }
  static const struct {
    const char *name;
    void (*run)(void);
  } ways[] = {WAY(clean),
              WAY(leak),
              WAY(fail),
              WAY(crash),
              WAY(hold),
              WAY(hold_one),
              WAY(idle),
              WAY(busy),
              WAY(exec),
              WAY(hard_exit),
              WAY(lost_release),
              WAY(close_all),
              WAY(killed_child),
              WAY(child_frees_parents),
              WAY(late_child),
              WAY(fork_among_threads),
              WAY(many_small_threads),
              WAY(host_double_free),
              WAY(cancelled),
              WAY(loader_error),
              WAY(two_preloads),
              WAY(two_run_folders),
              WAY(scrubbed_search),
              WAY(closes_output),
              WAY(count_interrupts)};
  arguments = argv;
  for (size_t i = 0; argc > 1 && i < sizeof ways / sizeof *ways; i++)
    if (!strcmp(argv[1], ways[i].name)) return ways[i].run(), 0;
  return 99;
}
