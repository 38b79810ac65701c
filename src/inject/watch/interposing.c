#include "inject/watch/interposing.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stddef.h>

void *interposing_real(_Atomic(void *) *cache, const char *library, const char *name) {
  if (*cache) return *cache;
  int saved = errno;
  void *function = dlsym(RTLD_NEXT, name);
  if (!function) function = dlsym(dlopen(library, RTLD_LAZY), name);
  *cache = function;
  errno = saved;
  return function;
}

bool interposing_comes_first(const char *name) {
  static const char own_address;
  int saved = errno;
  Dl_info first, ours;
  bool does = dladdr(dlsym(RTLD_DEFAULT, name), &first) && dladdr(&own_address, &ours) &&
              first.dli_fbase == ours.dli_fbase;
  errno = saved;
  return does;
}

// The watcher's place in the loader's list of objects, or NULL if only a plug-in can see the watcher.
static const struct link_map *own_global_entry(void) {
  static const char own_address;
  Dl_info unused;
  void *ours = NULL, *global = NULL;
  dladdr1(&own_address, &unused, &ours, RTLD_DL_LINKMAP);
  dladdr1(dlsym(dlopen(NULL, RTLD_LAZY), "__tsan_init"), &unused, &global, RTLD_DL_LINKMAP);
  return ours == global ? ours : NULL;
}

bool interposing_comes_before(const char *library) {
  int saved = errno;
  void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  struct link_map *theirs = NULL;
  if (handle) dlinfo(handle, RTLD_DI_LINKMAP, &theirs);
  const struct link_map *entry = own_global_entry();
  while (entry && entry != theirs) entry = entry->l_next;
  errno = saved;
  return entry;
}

void *interposing_seen_by(_Atomic(void *) *cache, uintptr_t caller, const char *name) {
  if (*cache) return *cache;
  int saved = errno;
  void *function = dlsym(RTLD_DEFAULT, name);
  Dl_info object;
  if (!function && dladdr((const void *)caller, &object))
    function = dlsym(dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  *cache = function;
  errno = saved;
  return function;
}
