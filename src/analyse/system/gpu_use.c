#include "analyse/system/gpu_use.h"

#include "analyse/system/loader.h"
#include "base/text.h"
#include "runtimes/gpu_traces.h"
#include "runtimes/runtimes.h"

#include <string.h>

// Each list ends with NULL.
static const char *const system_folders[] = {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", NULL};
// These runtimes can offload, but programs that use only the host's threads link them too.
static const char *const openmp_runtimes[] = {"libgomp", "libomp.so", "libomp-", "libiomp", NULL};
// These load GPU code only when a script asks for it.
static const char *const interpreters[] = {"python", "libpython", "julia", "libjulia", NULL};

static bool starts_with_any(const char *text, const char *const *starts) {
  for (; *starts; starts++)
    if (text_starts_with(text, *starts)) return true;
  return false;
}

// Looks at the file's CUDA imports, and then at its dynamic strings, which name both the functions and the
// libraries that it needs.
static bool links_gpu_functions(const struct binary *binary) {
  LIST_EACH (import, binary->imports)
    if (strcmp(binary_home_of(import->name), "nvidia-ml") != 0) return true; // NVML only monitors
  size_t bytes;
  const char *names = binary_section(binary, ".dynstr", &bytes);
  if (!bytes || names[bytes - 1]) return false;
  for (const char *name = names; name < names + bytes; name += strlen(name) + 1)
    if (runtime_is_dynamic_name(name)) return true;
  return false;
}

bool gpu_use_is_interpreter(const char *path) { return starts_with_any(text_file_name(path), interpreters); }

static bool has_gpu_code(const struct binary *binary) {
  const char *name = text_file_name(binary->path);
  if (starts_with_any(name, openmp_runtimes)) return false;
  return gpu_use_is_interpreter(name) || links_gpu_functions(binary) || gpu_traces_in_file(binary->path);
}

static bool file_has_gpu_code(const char *path) {
  struct binary *binary = binary_open(path, &(struct error){0});
  bool has = !binary || has_gpu_code(binary);
  binary_close(binary);
  return has;
}

static bool loads_gpu_code(const struct binary *binary, const char *library_path) {
  if (!binary->is_native) return false;
  struct choices choices;
  struct search_paths search = {.library_path = library_path};
  bool is_resolved = loader_resolve(binary, search, NULL, &choices, &(struct error){0});
  bool loads = !is_resolved; // what cannot be examined may have GPU code
  LIST_EACH (choice, choices.all)
    if (!loads && choice->path) loads = file_has_gpu_code(choice->path);
  choices_free(&choices);
  return loads;
}

static bool has_or_loads_gpu_code(const char *path, const char *library_path) {
  struct binary *binary = binary_open(path, &(struct error){0});
  bool may = !binary || has_gpu_code(binary) || loads_gpu_code(binary, library_path);
  binary_close(binary);
  return may;
}

bool gpu_use_by_program(const char *path, const char *library_path) {
  // A script, or a file that we may not read, could do anything. The system's own are trusted not to.
  if (!binary_has_magic(path)) return !starts_with_any(path, system_folders);
  return has_or_loads_gpu_code(path, library_path);
}

// Whether the library that dlopen would find for `opener` under that name may have GPU code.
static bool search_finds_gpu_code(const char *name, const struct binary *opener, const char *library_path) {
  struct choices choices;
  bool may = true;
  struct search_paths search = {.library_path = library_path};
  if (loader_resolve(opener, search, name, &choices, &(struct error){0})) {
    // If the loader does not find it, then dlopen failed too. That is not sure for a library's dlopen, which
    // also searches its program's RPATH, nor for a name with $ORIGIN or the like in it.
    may = !opener->has_interpreter || strchr(name, '$');
    LIST_EACH (choice, choices.all)
      if (choice->path && !strcmp(choice->name, name))
        may = has_or_loads_gpu_code(choice->path, library_path);
  }
  choices_free(&choices);
  return may;
}

bool gpu_use_by_library(const char *name, const char *opener, const char *library_path) {
  // The driver calls no other runtime, and the program's own calls of it go through dlsym, which is followed.
  if (text_starts_with(text_file_name(name), "libcuda.so")) return false;
  if (!*opener) return has_or_loads_gpu_code(name, library_path);
  struct binary *binary = binary_open(opener, &(struct error){0});
  bool may = !binary || search_finds_gpu_code(name, binary, library_path);
  binary_close(binary);
  return may;
}
