// Each thread that runs a task leaks a workspace. Its arguments are the threads, and the tasks' depth.
#include <openacc.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <unistd.h>

#include <cstdlib>

static __attribute__((noinline)) void compute() {
  thread_local bool has_workspace = false;
  if (!has_workspace) has_workspace = acc_malloc(256);
  usleep(500);
}

static __attribute__((noinline)) void spread(long depth) {
  tbb::parallel_for(0, 12, [=](int) {
    if (depth > 1) spread(depth - 1);
    compute();
    asm volatile(""); // no tail call
  });
}

int main(int, char **argv) {
  int threads = int(strtol(argv[1], nullptr, 10));
  tbb::global_control limit(tbb::global_control::max_allowed_parallelism, threads);
  tbb::task_arena(threads).execute([=] { spread(strtol(argv[2], nullptr, 10)); });
}
