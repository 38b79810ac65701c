// Loads the PTX in the file "image" into the stand-in driver, and fails if it sees any sign of the assembler.
// A second thread looks while the assembler waits for the file "gate".
//
// usage: watch_for_children handled|ignored, which is what becomes of SIGCHLD
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int cuInit(unsigned flags);
int cuModuleLoadData(void **module, const void *image);
int cuModuleGetFunction(void **function, void *module, const char *name);
int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra);
int cuModuleUnload(void *module);

static _Atomic int signals[NSIG], forks;
static int pipe_ends[2];
static pthread_t loading_thread;

static void count_signal(int number) { signals[number]++; }
static void count_fork(void) { forks++; }

static void read_text(const char *path, char *text, size_t size) {
  FILE *file = fopen(path, "r");
  text[fread(text, 1, size - 1, file)] = '\0';
  fclose(file);
}

static int lowest_free_descriptor(void) {
  int descriptor = dup(STDERR_FILENO);
  close(descriptor);
  return descriptor;
}

static void *look_meanwhile(void *free_before) {
  for (char runs[1024] = ""; !strstr(runs, "checked"); usleep(10000))
    read_text("assemblies", runs, sizeof runs);
  assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
  assert(lowest_free_descriptor() == *(int *)free_before);

  // No one else holds the pipe open.
  close(pipe_ends[1]);
  assert(poll(&(struct pollfd){.fd = pipe_ends[0], .events = POLLIN}, 1, 0) == 1);

  // The loading thread still takes signals, and one for the whole group is handled just once.
  pthread_kill(loading_thread, SIGUSR1);
  kill(0, SIGUSR2);
  while (!signals[SIGUSR1] || !signals[SIGUSR2]) usleep(1000);
  close(creat("gate", 0600));
  return NULL;
}

int main(int argc, char **argv) {
  alarm(30); // it gives up then
  assert(argc == 2 && !setpgid(0, 0) && !pipe(pipe_ends));
  signal(SIGCHLD, strcmp(argv[1], "ignored") != 0 ? count_signal : SIG_IGN);
  signal(SIGUSR1, count_signal);
  signal(SIGUSR2, count_signal);
  pthread_atfork(count_fork, NULL, NULL);
  static char image[4096];
  read_text("image", image, sizeof image);
  cuInit(0);

  loading_thread = pthread_self();
  int free_before = lowest_free_descriptor();
  pthread_t looking_thread;
  pthread_create(&looking_thread, NULL, look_meanwhile, &free_before);
  void *module, *kernel, *pointer = NULL;
  assert(!cuModuleLoadData(&module, image));
  pthread_join(looking_thread, NULL);
  assert(!signals[SIGCHLD] && signals[SIGUSR2] == 1 && !forks);
  assert(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);

  cuModuleGetFunction(&kernel, module, "first");
  cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&pointer}, NULL);
  return cuModuleUnload(module);
}
