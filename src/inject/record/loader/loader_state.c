#include "inject/record/loader/loader_state.h"

#include "inject/record/loader/binding.h"
#include "inject/record/loader/exports.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t *list_lock;
static struct r_debug *loader;
static bool is_torn;

struct search {
  char *start, *end;
  int thread;
};

static bool is_held(const pthread_mutex_t *lock, int thread) {
  return lock->__data.__owner == thread && lock->__data.__count == 1 &&
         lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

// The loader's locks lie together, and the one for its list is the last that this thread holds.
static int find_held_lock(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)object, (void)size;
  const struct search *search = argument;
  for (char *at = search->start; at + sizeof(pthread_mutex_t) <= search->end; at += _Alignof(pthread_mutex_t))
    if (is_held((pthread_mutex_t *)at, search->thread)) list_lock = (pthread_mutex_t *)at;
  return 1;
}

// The program's dynamic section leads to the loader's own.
static int find_state(struct dl_phdr_info *program, size_t size, void *unused) {
  (void)size, (void)unused;
  for (const ElfW(Dyn) *entry = exports_dynamic_section(program); entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_DEBUG) loader = (struct r_debug *)entry->d_un.d_ptr;
  return 1;
}

// Its place differs between releases, so it is known by being held during a walk, and not after.
static void find_lock(void) {
  int saved = binding_begin_lookups();
  char *variables = binding_symbol(RTLD_DEFAULT, "_rtld_global");
  Dl_info object;
  const ElfW(Sym) *symbol = NULL;
  if (variables && dladdr1(variables, &object, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
    struct search search = {variables, variables + symbol->st_size, (int)syscall(SYS_gettid)};
    dl_iterate_phdr(find_held_lock, &search);
    if (list_lock && is_held(list_lock, search.thread)) list_lock = NULL;
  }
  binding_end_lookups(saved);
}

void loader_state_find(void) {
  find_lock();
  // A program that names _r_debug has a copy, which some releases leave as it was in the middle of loading.
  if (_r_debug.r_state == RT_CONSISTENT)
    loader = &_r_debug;
  else
    dl_iterate_phdr(find_state, NULL);
}

// fork itself does this to the loader's other locks.
void loader_state_mend(void) {
  if (list_lock && list_lock->__data.__lock)
    list_lock->__data = (__typeof__(list_lock->__data)){.__kind = PTHREAD_MUTEX_RECURSIVE};
  if (!loader || loader->r_state == RT_CONSISTENT) return;
  loader->r_state = RT_CONSISTENT;
  is_torn = true;
}

bool loader_state_is_torn(void) { return is_torn; }
