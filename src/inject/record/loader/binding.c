#include "inject/record/loader/binding.h"

#include "inject/record/core/entry.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/loader_state.h"
#include "inject/record/loader/objects.h"
#include "processor.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

// Functions in the global scope, which are the same for every caller.
static struct {
  _Atomic(void *) real;
  _Atomic uint32_t unloads;
} globals[API_COUNT];

static struct {
  struct binding binding;
  _Atomic bool ready;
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
  return path[0] ? REAL(dlopen)(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void binding_unpin_object(void *handle) {
  if (!loader_state_is_torn()) REAL(dlclose)(handle);
}

// A destructor's calls come while the loader is removing objects. Opening or closing one then makes it go
// over its list again and abort, so look-ups read the objects' tables instead.
EXPORTED int dlclose(void *handle) {
  binding_forget_error();
  bool was_in_dlclose = self.is_in_dlclose;
  self.is_in_dlclose = true;
  int result = REAL(dlclose)(handle);
  self.is_in_dlclose = was_in_dlclose;
  objects_notice_unloads();
  return result;
}

// Looks in an object and in the libraries it needs.
static void *defined_under(const char *path, const char *name) {
  void *handle = binding_pin_object(path);
  if (!handle) return NULL;
  void *function = binding_symbol(handle, name);
  binding_unpin_object(handle);
  return binding_is_ours(function) ? NULL : function;
}

static void *defined_for(const char *name, uint64_t caller) {
  if (self.is_in_dlclose) return objects_function((void *)caller, name);
  Dl_info object;
  return dladdr((void *)caller, &object) ? defined_under(object.dli_fname, name) : NULL;
}

void *binding_visible_to(const char *name, uint64_t caller) {
  void *function = binding_symbol(RTLD_NEXT, name);
  if (!function) function = defined_for(name, caller);
  return function ? function : binding_symbol(RTLD_NEXT, name);
}

bool binding_caller_defines(const char *name, uint64_t caller) {
  void *function = defined_for(name, caller);
  return function && binding_same_object(function, (void *)caller);
}

void *binding_sibling(const void *real, _Atomic(void *) *cache, const char *name) {
  static char missing;
  void *function = atomic_load_explicit(cache, memory_order_relaxed);
  if (!function && self.is_in_dlclose) {
    function = objects_function(real, name);
    return function && binding_same_object(function, real) ? function : NULL;
  }
  if (!function) {
    int saved = binding_begin_lookups();
    Dl_info object;
    void *library = dladdr(real, &object) ? binding_pin_object(object.dli_fname) : NULL;
    if (library) function = binding_symbol(library, name);
    if (!function) function = &missing;
    *cache = function;
    binding_end_lookups(saved);
  }
  return function == &missing ? NULL : function;
}

// A tail call hides the real caller, and a library may rely on another to have loaded the runtime.
static void *defined_anywhere(const char *name) {
  char path[1024];
  void *function = NULL;
  for (size_t i = 0; !function && objects_name(i, path, sizeof path); i++)
    function = defined_under(path, name);
  return function;
}

static __attribute__((noinline)) void *resolve(uint32_t entry, uint64_t caller, uint32_t unloads) {
  struct workspace *workspace = thread_workspace();
  struct local_binding *local =
      workspace ? &workspace->bindings[(caller ^ caller >> 8) % LOCAL_BINDING_COUNT] : NULL;
  if (local && local->real && local->caller == caller && local->entry == entry && local->unloads == unloads)
    return local->real;

  int saved = binding_begin_lookups();
  const char *name = api_table[entry].name;
  void *real = binding_symbol(RTLD_NEXT, name);
  if (real) {
    globals[entry].real = real;
    globals[entry].unloads = unloads;
  } else {
    real = defined_for(name, caller);
    if (!real && !self.is_in_dlclose) real = defined_anywhere(name);
    if (local) *local = (struct local_binding){caller, entry, unloads, real};
  }
  binding_end_lookups(saved);
  return real;
}

struct binding binding_of_entry(uint32_t entry, uint64_t caller) {
  if (entry >= API_COUNT) return handouts[entry - API_COUNT].binding;
  uint32_t unloads = objects_unload_count();
  void *real = globals[entry].unloads == unloads ? globals[entry].real : NULL;
  return (struct binding){&api_table[entry], real ? real : resolve(entry, caller, unloads), 0};
}

static bool was_handed_out(uint32_t index, struct binding binding) {
  const struct binding *old = &handouts[index].binding;
  return handouts[index].ready && old->real == binding.real && old->api == binding.api &&
         old->flags == binding.flags;
}

void *binding_hand_out(struct binding binding) {
  uint32_t count = handout_count, index = 0;
  while (index < count && index < ENTRY_HANDOUT_COUNT && !was_handed_out(index, binding)) index++;
  if (index == count) {
    index = handout_count++;
    if (index < ENTRY_HANDOUT_COUNT) {
      handouts[index].binding = binding;
      handouts[index].ready = true;
    }
  }
  return index < ENTRY_HANDOUT_COUNT ? (void *)(entry_handouts + (size_t)index * ENTRY_HANDOUT_BYTES)
                                     : binding.real;
}
