#include "inject/record/core/thread.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

_Thread_local struct thread self;

static _Atomic(struct workspace *) workspaces; // only ever grows, so it can be walked without a lock
static pthread_key_t end_of_thread;
static bool has_key;

void *thread_map_pages(size_t bytes) {
  int saved = errno;
  void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  errno = saved;
  return pages == MAP_FAILED ? NULL : pages;
}

// Runs as a thread ends, and leaves its workspace to the next new thread.
static void give_back(void *value) {
  struct workspace *workspace = value;
  frame_watch_end_thread();
  workspace->thread_locals.count = 0;
  self.workspace = NULL;
  atomic_store(&workspace->taken, false);
}

static void create_key(void) { has_key = !pthread_key_create(&end_of_thread, give_back); }

struct workspace *thread_workspaces(void) {
  return workspaces;
}

static struct workspace *take_unused_workspace(void) {
  struct workspace *workspace = atomic_load(&workspaces);
  while (workspace && atomic_exchange(&workspace->taken, true)) workspace = workspace->next;
  return workspace;
}

static struct workspace *add_workspace(void) {
  struct workspace *workspace = thread_map_pages(sizeof *workspace);
  if (!workspace) return NULL;
  workspace->taken = true;
  workspace->next = atomic_load(&workspaces);
  while (!atomic_compare_exchange_weak(&workspaces, &workspace->next, workspace)) continue;
  return workspace;
}

struct workspace *thread_claim_workspace(void) {
  struct workspace *workspace = take_unused_workspace();
  if (!workspace) workspace = add_workspace();
  if (!workspace) return NULL;
  self.workspace = workspace;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_key);
  if (has_key) pthread_setspecific(end_of_thread, workspace);
  return workspace;
}
