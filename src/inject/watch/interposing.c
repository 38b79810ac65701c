#include "inject/watch/interposing.h"

#include <dlfcn.h>
#include <errno.h>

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
