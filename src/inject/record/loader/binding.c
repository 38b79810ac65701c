#include "inject/record/loader/binding.h"

#include "base/log.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/loader_state.h"
#include "inject/record/loader/objects.h"
#include "processor.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

// The real functions that are in the global scope, and so are the same for every caller. An entry is good
// while `unloads` equals objects_unload_count().
static struct {
  _Atomic(void *) real;
  _Atomic uint32_t unloads;
} globals[API_COUNT];

static struct {
  struct binding binding;
  _Atomic bool ready; // set once `binding` is whole
} handouts[ENTRY_HANDOUT_COUNT];
static _Atomic uint32_t handout_count;

static _Atomic(void *) real_dlsym, real_dlopen, real_dlclose, real_dlerror, real_free, real_realloc;

// The linker defines these at the two ends of the recorder's code.
extern const char recorder_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern const char recorder_end[] __asm__("__etext") __attribute__((visibility("hidden")));

bool binding_is_ours(const void *function) {
  return (uintptr_t)function >= (uintptr_t)recorder_start && (uintptr_t)function < (uintptr_t)recorder_end;
}

bool binding_same_object(const void *a, const void *b) {
  Dl_info first, second;
  return dladdr(a, &first) && dladdr(b, &second) && first.dli_fbase == second.dli_fbase;
}

// The recorder exports dlsym, so it finds the C library's through dlvsym, which it does not export.
void *binding_dlsym(void) {
  void *function = atomic_load_explicit(&real_dlsym, memory_order_acquire); // stored after the others
  if (function) return function;
  void *(*of_libc)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", PROCESSOR_FIRST_GLIBC);
  real_dlerror = of_libc(RTLD_NEXT, "dlerror"); // now, as a look-up would clear the first error
  // dlerror calls these two, and frees what it is working on if a look-up is made from in there.
  real_free = of_libc(RTLD_NEXT, "free");
  real_realloc = of_libc(RTLD_NEXT, "realloc");
  function = of_libc(RTLD_NEXT, "dlsym"); // another preloaded library may define it too
  real_dlsym = function;
  return function;
}

void *binding_free(void) {
  binding_dlsym();
  return real_free;
}

void *binding_realloc(void *block, size_t bytes) {
  if (!atomic_load_explicit(&real_realloc, memory_order_relaxed)) binding_dlsym();
  return ((__typeof__(&binding_realloc))real_realloc)(block, bytes);
}

void *binding_symbol(void *handle, const char *name) {
  void *symbol = ((__typeof__(&dlsym))binding_dlsym())(handle, name);
  __asm__ volatile(""); // not a tail call: RTLD_NEXT must mean "after the recorder"
  return symbol;
}

void *binding_next(_Atomic(void *) *cache, const char *name) {
  void *function = atomic_load_explicit(cache, memory_order_relaxed);
  if (function) return function;
  function = binding_symbol(RTLD_NEXT, name);
  *cache = function;
  return function;
}

int binding_begin_lookups(void) {
  int saved = errno;
  const char *waiting = REAL(dlerror)();
  struct workspace *workspace = waiting ? thread_workspace() : NULL;
  if (workspace) {
    snprintf(workspace->loader_error, sizeof workspace->loader_error, "%s", waiting);
    self.holds_loader_error = true;
  }
  return saved;
}

void binding_end_lookups(int saved_errno) {
  REAL(dlerror)();
  errno = saved_errno;
}

void binding_fake_error(const void *function, const char *name) {
  struct workspace *workspace = thread_workspace();
  Dl_info object;
  if (!workspace || !dladdr(function, &object)) return;
  snprintf(workspace->loader_error, sizeof workspace->loader_error, "%s: undefined symbol: %s",
           object.dli_fname, name);
  self.holds_loader_error = true;
}

void binding_forget_error(void) { self.holds_loader_error = false; }

EXPORTED char *dlerror(void) {
  char *message = REAL(dlerror)();
  if (!message && self.holds_loader_error && self.workspace) message = self.workspace->loader_error;
  binding_forget_error();
  return message;
}

void *binding_pin_object(const char *path) {
  if (!path[0]) return NULL; // the program itself
  return REAL(dlopen)(path, RTLD_LAZY | RTLD_NOLOAD);
}

void binding_unpin_object(void *handle) {
  if (!loader_state_is_torn()) REAL(dlclose)(handle);
}

// A library's destructor may make GPU calls while the loader is removing objects. Opening or closing an
// object at that moment makes glibc go over its list again and abort. So during dlclose, look-ups pin
// nothing, and read the objects' symbol tables themselves.
EXPORTED int dlclose(void *handle) {
  binding_forget_error();
  bool was_in_dlclose = self.is_in_dlclose;
  self.is_in_dlclose = true;
  int result = REAL(dlclose)(handle);
  self.is_in_dlclose = was_in_dlclose;
  objects_notice_unloads();
  return result;
}

// Looks for a function in the object at `path` and in the libraries that it needs. Ours does not count.
static void *defined_under(const char *path, const char *name) {
  void *handle = binding_pin_object(path);
  if (!handle) return NULL;
  void *function = binding_symbol(handle, name);
  binding_unpin_object(handle);
  return binding_is_ours(function) ? NULL : function;
}

// Looks for a function that the caller's object can see although it is not in the global scope.
static void *defined_for(const char *name, uint64_t caller) {
  if (self.is_in_dlclose) return objects_function((void *)caller, name);
  Dl_info object;
  if (!dladdr((void *)caller, &object)) return NULL;
  return defined_under(object.dli_fname, name);
}

void *binding_visible_to(const char *name, uint64_t caller) {
  void *function = binding_symbol(RTLD_NEXT, name);
  if (!function) function = defined_for(name, caller);
  if (!function)
    function = binding_symbol(RTLD_NEXT, name); // it fails again, which leaves its message in dlerror
  return function;
}

bool binding_caller_defines(const char *name, uint64_t caller) {
  void *function = defined_for(name, caller);
  return function && binding_same_object(function, (void *)caller);
}

// This pins the library for good, so that the function stays valid.
static void *look_up_sibling(const void *real, const char *name) {
  int saved = binding_begin_lookups();
  Dl_info object;
  void *library = dladdr(real, &object) ? binding_pin_object(object.dli_fname) : NULL;
  void *function = library ? binding_symbol(library, name) : NULL;
  binding_end_lookups(saved);
  return function;
}

void *binding_sibling(const void *real, _Atomic(void *) *cache, const char *name) {
  static char missing; // its address in the cache says that there is no such function
  void *function = atomic_load_explicit(cache, memory_order_relaxed);
  if (function == &missing) return NULL;
  if (function) return function;
  if (self.is_in_dlclose) {
    function = objects_function(real, name);
    return function && binding_same_object(function, real) ? function : NULL;
  }
  function = look_up_sibling(real, name);
  *cache = function ? function : &missing;
  return function;
}

// The last resort is to look in every loaded object. A tail call hides the real caller, and a library may
// rely on another to have loaded the runtime.
static void *defined_anywhere(const char *name) {
  char path[1024];
  void *function = NULL;
  for (size_t i = 0; !function && objects_name(i, path, sizeof path); i++)
    function = defined_under(path, name);
  return function;
}

static __attribute__((cold, noinline)) void log_binding(const char *name, const void *real, const char *how) {
  char library[256];
  objects_file_name_at(real, library, sizeof library);
  LOG("intercepts %s of %s, %s", name, library, how);
}

// The thread's entry for this call site in its cache of local bindings, or one to use for it. NULL if it has
// no cache. A few entries are tried, since two busy call sites must not keep pushing each other out.
static struct local_binding *local_binding_at(uint64_t caller, uint32_t entry, uint32_t unloads) {
  enum { TRIES = 4 };
  struct workspace *workspace = thread_workspace();
  if (!workspace) return NULL;
  struct local_binding *local = NULL;
  for (uint64_t i = 0; i < TRIES; i++) {
    local = &workspace->bindings[((caller ^ caller >> 8) + i) % LOCAL_BINDING_COUNT];
    bool is_free = !local->real || local->unloads != unloads;
    if (is_free || (local->caller == caller && local->entry == entry)) break;
  }
  return local;
}

// A process may have two major releases of one of NVIDIA's libraries, whose symbols differ only in their
// versions. So what such a library defines is not the same for every caller.
static bool is_in_its_library(const struct api *api, const void *function) {
  if (!runtime_has(api->runtime, RUNTIME_IS_LIBRARY)) return false;
  char file[256];
  objects_file_name_at(function, file, sizeof file);
  return runtime_of_file(file, RUNTIME_IS_LIBRARY) == api->runtime;
}

// Finds the real function for an export that `globals` has no good entry for, and remembers it.
static __attribute__((noinline)) void *resolve(uint32_t entry, uint64_t caller, uint32_t unloads) {
  struct local_binding *local = local_binding_at(caller, entry, unloads);
  if (local && local->real && local->caller == caller && local->entry == entry && local->unloads == unloads)
    return local->real;

  int saved = binding_begin_lookups();
  const char *name = api_table[entry].name;
  void *real = binding_symbol(RTLD_NEXT, name);
  if (real && !is_in_its_library(&api_table[entry], real)) {
    globals[entry].real = real;
    globals[entry].unloads = unloads;
  } else {
    if (!real || objects_need_versions_of((void *)caller, api_table[entry].runtime)) {
      void *callers_own = defined_for(name, caller);
      if (callers_own) real = callers_own;
    }
    if (!real && !self.is_in_dlclose) real = defined_anywhere(name);
    if (local)
      *local = (struct local_binding){.caller = caller, .entry = entry, .unloads = unloads, .real = real};
  }
  binding_end_lookups(saved);
  // This may be the process's first call, and there is no log until it has joined the run.
  if (real && process_control() && log_path) log_binding(name, real, "which the program links");
  return real;
}

struct binding binding_of_entry(uint32_t entry, uint64_t caller) {
  if (entry >= API_COUNT) return handouts[entry - API_COUNT].binding;
  uint32_t unloads = objects_unload_count();
  void *real = globals[entry].unloads == unloads ? globals[entry].real : NULL;
  if (!real) real = resolve(entry, caller, unloads);
  return (struct binding){.api = &api_table[entry], .real = real};
}

static bool was_handed_out(uint32_t index, struct binding binding) {
  const struct binding *old = &handouts[index].binding;
  return handouts[index].ready && old->real == binding.real && old->api == binding.api &&
         old->flags == binding.flags;
}

static void *handout_address(uint32_t index) {
  return (void *)(entry_handouts + (size_t)index * ENTRY_HANDOUT_BYTES);
}

// Two threads may each add the same binding, which does no harm.
void *binding_hand_out(struct binding binding) {
  uint32_t count = handout_count;
  for (uint32_t index = 0; index < count && index < ENTRY_HANDOUT_COUNT; index++)
    if (was_handed_out(index, binding)) return handout_address(index);

  uint32_t index = count < ENTRY_HANDOUT_COUNT ? atomic_fetch_add(&handout_count, 1) : ENTRY_HANDOUT_COUNT;
  if (index >= ENTRY_HANDOUT_COUNT) {
    // Its calls will go unseen, so what is recorded from here on would give false findings.
    process_stop_checking("the program looked up more GPU functions than the recorder has entry points for");
    return binding.real;
  }
  handouts[index].binding = binding;
  handouts[index].ready = true;
  if (log_path) log_binding(binding.api->name, binding.real, "which the program looked up");
  return handout_address(index);
}
