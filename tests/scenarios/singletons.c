// A leak is only a warning if it was made once and is still in a global or thread-local variable at exit.
// build: gcc -g -O0 -fopenacc -foffload=disable -pthread
// build: gcc -g -O2 -fno-optimize-sibling-calls -fopenacc -foffload=disable -pthread -no-pie
// gpu-build: gcc -g -O1 -fopenacc -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify -pthread
#include "../../include/gputally.h"
#include "case.h"
#include <alloca.h>
#include <openacc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

void *workspace, *several[4];
struct { double parameters[100]; void *table; } solver = {{1}};
_Thread_local void *scratch;
volatile int three = 3;

NOINLINE static void make_workspace(void) {
  if (!workspace) workspace = acc_malloc(100); // expect(in_a_global): leak severity=warning variables=['workspace'] hint~gputally_keep expect(quick_end): leak severity=warning expect(forked): leak severity=warning count=2 expect(data_protected): leak severity=warning expect(variable_cleared): leak
}

CASE(in_a_global) {
  for (int i = 0; i < three; i++) make_workspace();
}

CASE(in_a_structure_and_a_static) {
  static void *volatile cached;
  solver.table = acc_malloc(8); // expect(in_a_structure_and_a_static): leak severity=warning variables=['solver']
  cached = acc_malloc(16);      // expect(in_a_structure_and_a_static): leak severity=warning variables=['cached']
  acc_malloc(24);               // expect(in_a_structure_and_a_static): leak bytes=24
}

CASE(marked_as_kept) {
  make_workspace();
  gputally_keep(workspace);
}

CASE(released) {
  make_workspace();
  acc_free(workspace);
}

CASE(variable_cleared) {
  make_workspace();
  workspace = NULL;
}

CASE(made_again_each_time) {
  for (int i = 0; i < three; i++) workspace = acc_malloc(8); // expect(made_again_each_time): leak count=3
}

CASE(made_again_after_a_release) {
  for (int i = 0; i < three; i++) {
    acc_free(workspace);
    workspace = acc_malloc(8); // expect(made_again_after_a_release): leak count=1
  }
}

CASE(many_in_an_array) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) several[i] = acc_malloc(8); // expect(many_in_an_array): leak count=4
}

NOINLINE static void start_solver(void) {
  solver.table = acc_malloc(8); // expect(made_from_two_callers): leak count=2
}
CASE(made_from_two_callers) {
  start_solver();
  start_solver();
}

CASE(only_on_the_heap) {
  void **holder = workspace = malloc(sizeof *holder);
  *holder = acc_malloc(8); // expect(only_on_the_heap): leak
}

CASE(frame_of_variable_size) {
  volatile char *room = alloca(16L * three);
  room[0] = 0;
  workspace = acc_malloc(8); // expect(frame_of_variable_size): leak severity=warning
}

static pthread_barrier_t all_made;
static void *worker(void *stays) {
  if (!scratch) scratch = acc_malloc(8); // expect(threads_still_there): leak severity=warning count=3 variables=['scratch'] expect(threads_ended): leak count=3
  pthread_barrier_wait(&all_made);
  while (stays) pause();
  return NULL;
}
static void start_workers(void *stay) {
  pthread_t threads[3];
  acc_free(acc_malloc(8));
  pthread_barrier_init(&all_made, NULL, 4);
  for (int i = 0; i < three; i++) pthread_create(&threads[i], NULL, worker, stay);
  pthread_barrier_wait(&all_made);
  for (int i = 0; i < three && !stay; i++) pthread_join(threads[i], NULL);
}
CASE(threads_still_there) { start_workers(&all_made); }
CASE(threads_ended) { start_workers(NULL); }

CASE(in_the_main_threads_own) {
  scratch = acc_malloc(8); // expect(in_the_main_threads_own): leak severity=warning variables=['scratch']
}

CASE(quick_end) {
  make_workspace();
  _exit(0);
}

CASE(forked) { // host-only(forked), as a forked child cannot use the GPU
  acc_free(acc_malloc(8));
  pid_t child = fork();
  make_workspace();
  if (!child) exit(0);
  acc_free(acc_malloc(8)); // so that one process has the higher peak
  waitpid(child, NULL, 0);
}

_Alignas(1 << 16) char guarded[1 << 16];
CASE(data_protected) {
  make_workspace();
  mprotect(guarded, sizeof guarded, PROT_NONE);
}

CASE(left_in_a_scope) {
  gputally_scope_begin("run");
  workspace = acc_malloc(8); // expect(left_in_a_scope): leak message~scope
  gputally_scope_end();
}
