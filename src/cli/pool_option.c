#include "cli/pool_option.h"

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
enum { MOST_ARGUMENTS = 6 };

// A glob for the function's symbols: its C name, or the mangled name of any C++ overload. In a mangled name
// each part has its length in front, "K" marks a const method, and "I...E" holds a template's arguments.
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

static bool is_word(const char *text, size_t length, const char *word) {
  return length == strlen(word) && text_starts_with(text, word);
}

// Reads a list such as "(_, &block, size)" at `*in`, and moves past it. Any other name than these three
// stands for an argument that does not matter.
static bool read_arguments(const char **in, struct pool_function *function) {
  if (function->allocates) function->block = POOL_RESULT;
  const char *at = *in;
  for (int index = 0; *at != ')'; index++) {
    at++; // past the bracket or the comma
    at += strspn(at, " ");
    size_t length = strspn(at, NAME_LETTERS "&");
    if (is_word(at, length, "size")) function->size = index;
    if (is_word(at, length, "block") && !function->allocates) function->block = index;
    if (is_word(at, length, "&block")) {
      function->block = index;
      function->is_indirect = true;
    }
    at += length;
    at += strspn(at, " ");
    if (!length || index == MOST_ARGUMENTS || (*at != ',' && *at != ')')) return false;
  }
  *in = at + 1;
  return function->allocates ? function->size >= 0 : function->block >= 0;
}

// Reads a name at `*in`, and its list of arguments if it has one, and moves past them.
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

static bool read_pair(const char *in, struct pool_function pair[2]) {
  if (!read_function(&in, &pair[0], true) || *in != ',') return false;
  in++;
  return read_function(&in, &pair[1], false) && !*in;
}

bool pool_option_parse(const char *value, struct pool_function pair[2], struct error *error) {
  if (!read_pair(value, pair))
    return error_set(
        error,
        "--pool takes two functions, such as pool_alloc,pool_free or Pool::allocate,Pool::release, "
        "or with their arguments 'get(_,&block,size),put(_,block)'; not '%s'",
        value);
  if (is_the_heap(pair[0].name) || is_the_heap(pair[1].name))
    return error_set(error, "--pool is for a pool of the program's own, not for the C library's heap");
  return true;
}
