// A child that was cloned with no exit signal is hidden from wait(), but only until it calls exec. So each
// program has a supervisor: a hidden child that never calls exec, and is the program's parent.
//
//   a thread of ours --clone--> the supervisor --clone, exec--> the program
//
// Both children share the process's memory, as after vfork, so nothing is copied however large that is. They
// therefore make only system calls, through syscall(), which neither the recorder nor a sanitizer intercepts.
#include "inject/kernels/host/hidden_processes.h"

#include "base/memory.h"
#include "base/text.h"
#include "inject/kernels/host/recorder.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436 // the same on every processor; older headers lack it
#endif

// ThreadSanitizer takes clone() for a fork. The C library has it under this name too.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __clone(int (*start)(void *), void *stack, int flags, void *argument, ...);

enum { STACK_BYTES = 128 << 10, MOST_AT_ONCE = 64, MOST_DESCRIPTORS_CLOSED = 1 << 16 };
enum { PROGRAMS_END = 0, SUPERVISORS_END = 1 }; // of the socket

// What a thread shares with its two children. It is a shared mapping, because an emulator makes a clone by
// forking.
struct exchange {
  _Alignas(16) char supervisors_stack[STACK_BYTES];
  _Alignas(16) char programs_stack[STACK_BYTES];
  const struct hidden_process *process;
  char *const *environment;
  long parent; // of the child that is about to be cloned
  bool has_finished;
  int start_error, status;
  size_t output_bytes;
  char output[];
};

struct batch {
  struct hidden_process *processes;
  size_t count;
  _Atomic size_t next;
  char *const *environment;
};

// False if the parent has died already.
static bool die_with(long parent) {
  syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  return syscall(SYS_getppid) == parent;
}

static int start_program(void *data) {
  struct exchange *exchange = data;
  if (!die_with(exchange->parent)) return EXIT_FAILURE;
  syscall(SYS_close, SUPERVISORS_END);
  char *const *arguments = exchange->process->arguments;
  recorder->exec_unrecorded(arguments[0], arguments, exchange->environment);
  exchange->start_error = errno;
  return EXIT_FAILURE;
}

// These are copies, but a copy keeps a pipe open after the user's program has closed it.
static void close_all_descriptors(void) {
  if (!syscall(SYS_close_range, 0, ~0U, 0)) return;
  for (int descriptor = 0; descriptor < MOST_DESCRIPTORS_CLOSED; descriptor++) syscall(SYS_close, descriptor);
}

// Where SIGCHLD is ignored, a child's status is thrown away. This changes only the supervisor's own copy.
static void stop_ignoring_children(void) {
  uint64_t default_action[4] = {0};
  syscall(SYS_rt_sigaction, SIGCHLD, default_action, NULL, sizeof(uint64_t));
}

static void send_input(struct slice input) {
  while (input.length) {
    long sent = syscall(SYS_sendto, SUPERVISORS_END, input.text, input.length, MSG_NOSIGNAL, NULL, 0);
    if (sent <= 0) break;
    input.text += sent;
    input.length -= (size_t)sent;
  }
  syscall(SYS_shutdown, SUPERVISORS_END, SHUT_WR);
}

static void receive_output(struct exchange *exchange) {
  for (;;) {
    size_t room = exchange->process->most_output - exchange->output_bytes;
    long received = syscall(SYS_read, SUPERVISORS_END, exchange->output + exchange->output_bytes, room);
    if (received <= 0) return;
    exchange->output_bytes += (size_t)received;
  }
}

// Gives an errno, or 0.
static int run_program(struct exchange *exchange) {
  int ends[2]; // no descriptor is open, so they are 0 and 1
  if (syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends)) return errno;
  exchange->parent = syscall(SYS_getpid);
  int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
  int program = __clone(start_program, exchange->programs_stack + STACK_BYTES, flags, exchange);
  if (program < 0) return errno;
  syscall(SYS_close, PROGRAMS_END);
  send_input(exchange->process->input);
  receive_output(exchange);
  syscall(SYS_close, SUPERVISORS_END);
  return syscall(SYS_wait4, program, &exchange->status, 0, NULL) < 0 ? errno : 0;
}

static int supervise(void *data) {
  struct exchange *exchange = data;
  if (!die_with(exchange->parent)) return EXIT_FAILURE;
  close_all_descriptors();
  stop_ignoring_children();
  int error = run_program(exchange);
  if (error) exchange->start_error = error;
  exchange->has_finished = true;
  return EXIT_SUCCESS;
}

// The supervisor uses this thread's errno, so the thread is held until it ends. Gives an errno, or 0.
static int run_supervisor(struct exchange *exchange) {
  char *stack = exchange->supervisors_stack + STACK_BYTES;
  int supervisor = __clone(supervise, stack, CLONE_VM | CLONE_VFORK, exchange);
  // Emulators know no child without an exit signal.
  if (supervisor < 0 && errno == EINVAL)
    supervisor = __clone(supervise, stack, CLONE_VM | CLONE_VFORK | SIGCHLD, exchange);
  if (supervisor < 0) return errno;
  syscall(SYS_wait4, supervisor, NULL, __WALL, NULL);
  return exchange->has_finished ? exchange->start_error : ECHILD;
}

static size_t exchange_bytes(const struct hidden_process *process) {
  return sizeof(struct exchange) + process->most_output;
}

static void run_one(struct hidden_process *process, char *const *environment) {
  struct exchange *exchange = mmap(NULL, exchange_bytes(process), PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (exchange == MAP_FAILED) {
    process->start_error = errno;
    return;
  }
  exchange->process = process;
  exchange->environment = environment;
  exchange->parent = syscall(SYS_getpid);
  process->exchange = exchange;
  process->start_error = run_supervisor(exchange);
  process->status = exchange->status;
  process->output = (struct slice){exchange->output, exchange->output_bytes};
}

// It allocates nothing, since it runs outside any attempt (recovery.h).
static void *run_batch(void *data) {
  struct batch *batch = data;
  for (size_t i = batch->next++; i < batch->count; i = batch->next++)
    run_one(&batch->processes[i], batch->environment);
  return NULL;
}

// The process's own, less the variables that would load the recorder or another tool. It is released with
// free().
static char **environment_without_tools(void) {
  LIST(char *) kept = {0};
  for (char **variable = environ; variable && *variable; variable++)
    if (!text_starts_with(*variable, "LD_PRELOAD=") && !text_starts_with(*variable, "LD_AUDIT="))
      *LIST_ADD(kept) = *variable;
  *LIST_ADD(kept) = NULL;
  return kept.items;
}

// The threads and their children have all signals blocked, so none of the program's handlers runs in them.
// The calling thread takes signals as before while it waits. It does the work itself only if no thread will
// start.
void hidden_processes_run(struct hidden_process *processes, size_t count, size_t at_once) {
  char **environment = environment_without_tools();
  struct batch batch = {.processes = processes, .count = count, .environment = environment};
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);

  pthread_t threads[MOST_AT_ONCE];
  size_t started = 0;
  while (started < count && started < at_once && started < MOST_AT_ONCE) {
    if (pthread_create(&threads[started], NULL, run_batch, &batch)) break;
    started++;
  }
  if (!started) run_batch(&batch);

  pthread_sigmask(SIG_SETMASK, &before, NULL);
  for (size_t i = 0; i < started; i++) pthread_join(threads[i], NULL);
  pthread_setcancelstate(cancel_state, NULL);
  free(environment);
}

void hidden_process_free(struct hidden_process *process) {
  if (process->exchange) munmap(process->exchange, exchange_bytes(process));
}
