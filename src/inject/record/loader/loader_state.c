#include "inject/record/loader/loader_state.h"

#include "base/log.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/exports.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t *list_lock; // glibc's dl_load_write_lock, or NULL if it was not found
static struct r_debug *loader;     // says whether the list is being changed; or NULL
static bool is_torn;

struct lock_search {
  char *start, *end; // of the loader's variables
  int thread;
};

// Whether these bytes look like a recursive mutex that the thread has locked once.
static bool is_held(const pthread_mutex_t *lock, int thread) {
  return lock->__data.__owner == thread && lock->__data.__count == 1 &&
         lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE;
}

// Runs inside dl_iterate_phdr, which holds the list's lock. The loader's locks lie together, and the list's
// is the last of those that this thread holds.
static int find_held_lock(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)object;
  (void)size;
  const struct lock_search *search = argument;
  for (char *at = search->start; at + sizeof(pthread_mutex_t) <= search->end; at += _Alignof(pthread_mutex_t))
    if (is_held((pthread_mutex_t *)at, search->thread)) list_lock = (pthread_mutex_t *)at;
  return 1;
}

// The first object is the program. The loader has put the address of its own r_debug into its DT_DEBUG entry.
static int find_state(struct dl_phdr_info *program, size_t size, void *unused) {
  (void)size;
  (void)unused;
  for (const ElfW(Dyn) *entry = exports_dynamic_section(program); entry->d_tag != DT_NULL; entry++)
    if (entry->d_tag == DT_DEBUG) loader = (struct r_debug *)entry->d_un.d_ptr;
  return 1;
}

// The lock's offset in _rtld_global differs between releases of glibc. So it is recognised by being held
// during a walk of the list, and not afterwards.
static void find_lock(void) {
  int saved = binding_begin_lookups();
  char *variables = binding_symbol(RTLD_DEFAULT, "_rtld_global");
  Dl_info object;
  const ElfW(Sym) *symbol = NULL;
  if (variables && dladdr1(variables, &object, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
    struct lock_search search = {
        .start = variables, .end = variables + symbol->st_size, .thread = (int)syscall(SYS_gettid)};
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

// fork resets the loader's other locks in the same way, but not this one.
void loader_state_mend(void) {
  if (list_lock && list_lock->__data.__lock)
    list_lock->__data = (__typeof__(list_lock->__data)){.__kind = PTHREAD_MUTEX_RECURSIVE};
  if (!loader || loader->r_state == RT_CONSISTENT) return;
  loader->r_state = RT_CONSISTENT;
  is_torn = true;
  LOG("was forked while another thread was loading or unloading a library, so the recorder closes none");
}

bool loader_state_is_torn(void) { return is_torn; }
