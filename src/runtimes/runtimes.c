#include "runtimes/runtimes.h"

#include <string.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define EXPORTS(...) ((const struct runtime_export[]){__VA_ARGS__, {NULL, NULL}})

const struct runtime_row runtime_table[RUNTIME_COUNT] = {
    [RUNTIME_NONE] = {.id = "", .title = ""},
#define RUNTIME(name, its_title, its_traits, ...)                                                            \
  [RUNTIME_##name] = {.id = #name, .title = (its_title), .traits = (its_traits), __VA_ARGS__},
#include "runtimes/table.def"
};

static bool starts_with(const char *text, const char *prefix) {
  return *text == *prefix && !strncmp(text, prefix, strlen(prefix));
}

static bool starts_with_any(const char *text, const char *const *prefixes) {
  for (; prefixes && *prefixes; prefixes++)
    if (starts_with(text, *prefixes)) return true;
  return false;
}

static const char *file_name_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

enum runtime runtime_with_id(const char *id) {
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++)
    if (!strcmp(runtime_table[runtime].id, id)) return runtime;
  return RUNTIME_NONE;
}

enum runtime runtime_with_title(const char *title) {
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++)
    if (!strcmp(runtime_table[runtime].title, title)) return runtime;
  return RUNTIME_NONE;
}

enum runtime runtime_of_file(const char *path, unsigned traits) {
  const char *name = file_name_of(path);
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++)
    if (runtime_has(runtime, traits) && starts_with_any(name, runtime_table[runtime].files)) return runtime;
  return RUNTIME_NONE;
}

enum runtime runtime_foreign(const char *path, const char *previous) {
  // MPI_Init has hwloc list the machine's devices, and its plugins load these runtimes for nothing else.
  if (starts_with(file_name_of(previous), "hwloc_")) return RUNTIME_NONE;
  return runtime_of_file(path, RUNTIME_IS_FOREIGN);
}

static bool is_in_family(const char *name, const char *prefix) {
  if (!starts_with(name, prefix)) return false;
  char next = name[strlen(prefix)];
  return next >= 'A' && next <= 'Z';
}

// The longest prefix wins, so that cuFileRead is not taken for one of the driver's functions.
enum runtime runtime_of_function(const char *name, const char **library) {
  enum runtime found = RUNTIME_NONE;
  size_t longest = 0;
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
    for (const struct runtime_export *family = runtime_table[runtime].exports; family && family->prefix;
         family++) {
      if (!is_in_family(name, family->prefix) || strlen(family->prefix) <= longest) continue;
      found = runtime;
      longest = strlen(family->prefix);
      if (library) *library = family->library;
    }
  }
  return found;
}

bool runtime_is_dynamic_name(const char *name) {
  for (enum runtime runtime = 0; runtime < RUNTIME_COUNT; runtime++)
    if (starts_with_any(name, runtime_table[runtime].dynamic_names)) return true;
  return false;
}
