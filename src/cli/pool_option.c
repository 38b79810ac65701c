#include "cli/pool_option.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
enum { MOST_ARGUMENTS = 6 };

// A C name, or any overload of a C++ one. The last part of a class template's name is followed by its
// arguments.
static char *glob_for(const char *name) {
  if (!strstr(name, "::")) return text_format("@(%s|_Z%zu%s*)", name, strlen(name), name);
  char *glob = text_copy("_ZN?(K)");
  for (const char *part = name; *part;) {
    size_t length = strcspn(part, ":");
    text_append(&glob, "%zu%.*s?(I*E)", length, (int)length, part);
    part += length + strspn(part + length, ":");
  }
  text_append(&glob, "E*");
  return glob;
}

static bool read_arguments(const char **in, struct pool_function *function) {
  if (function->allocates) function->block = POOL_RESULT;
  for (int index = 0; **in != ')'; index++) {
    *in += 1 + strspn(*in + 1, " ");
    size_t length = strspn(*in, NAME_LETTERS "&");
    if (length == strlen("size") && text_starts_with(*in, "size")) function->size = index;
    bool is_indirect = length == strlen("&block") && text_starts_with(*in, "&block");
    if (is_indirect || (!function->allocates && length == strlen("block") && text_starts_with(*in, "block")))
      function->block = index;
    function->is_indirect |= is_indirect;
    *in += length + strspn(*in + length, " ");
    if (!length || index == MOST_ARGUMENTS || (**in != ',' && **in != ')')) return false;
  }
  ++*in;
  return function->allocates ? function->size >= 0 : function->block >= 0;
}

static bool read_function(const char **in, struct pool_function *function, bool allocates) {
  *function = (struct pool_function){.allocates = allocates, .size = POOL_UNKNOWN, .block = POOL_UNKNOWN};
  *in += strspn(*in, " ");
  size_t length = strspn(*in, NAME_LETTERS ":");
  if (!length || length >= sizeof function->name) return false;
  memcpy(function->name, *in, length);
  char *glob = glob_for(function->name);
  bool fits = (size_t)snprintf(function->glob, sizeof function->glob, "%s", glob) < sizeof function->glob;
  free(glob);
  *in += length;
  if (!fits || (**in == '(' && !read_arguments(in, function))) return false;
  *in += strspn(*in, " ");
  return true;
}

// The recorder itself uses these, and a host heap has better tools.
static bool is_the_heap(const char *name) {
  return !strcmp(name, "malloc") || !strcmp(name, "calloc") || !strcmp(name, "free") ||
         !strcmp(name, "mmap") || !strcmp(name, "munmap");
}

bool pool_option_parse(const char *value, struct pool_function pair[2], struct error *error) {
  const char *in = value;
  if (!read_function(&in, &pair[0], true) || *in++ != ',' || !read_function(&in, &pair[1], false) || *in)
    return error_set(
        error,
        "--pool takes two functions, such as pool_alloc,pool_free or Pool::allocate,Pool::release, "
        "or with their arguments 'get(_,&block,size),put(_,block)'; not '%s'",
        value);
  return (!is_the_heap(pair[0].name) && !is_the_heap(pair[1].name)) ||
         error_set(error, "--pool is for a pool of the program's own, not for the C library's heap");
}
