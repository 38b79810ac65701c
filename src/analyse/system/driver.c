#include "analyse/system/driver.h"

#include "analyse/system/copies.h"
#include "analyse/system/machine.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>
#include <string.h>

// A stub that was copied out of its folder is known by its content: it has every function, but needs no
// library, not even the C library.
bool driver_file_is_stub(const char *path) {
  char *real = realpath(path, NULL);
  struct binary *binary = binary_open(path, &(struct error){0});
  bool is_in_stubs_folder = real && strstr(real, "/stubs/");
  bool is_hollow = binary && !binary->needed.count && binary_exports(binary, "cuGraphCreate", NULL);
  binary_close(binary);
  free(real);
  return is_in_stubs_folder || is_hollow;
}

// The real file is called libcuda.so.580.65.06 or the like. Its first number always has three digits.
char *driver_file_version(const char *path) {
  char *real = realpath(path, NULL);
  if (!real) return NULL;
  char *version = NULL;
  const char *suffix = strstr(text_file_name(real), ".so.");
  if (suffix) {
    const char *numbers = suffix + strlen(".so.");
    if (strspn(numbers, "0123456789") == 3) version = text_copy(numbers);
  }
  free(real);
  return version;
}

// Whether this libcuda belongs to the loaded kernel module. Under WSL, the one that Windows provides does.
static bool fits_module(const char *path, const char *module_version) {
  char *version = driver_file_version(path);
  bool fits = version && module_version && !strcmp(version, module_version);
  free(version);
  return fits || (machine_is_wsl() && strstr(path, "/wsl/"));
}

// Whether the file's folder is in LD_LIBRARY_PATH.
static bool is_on_path(const char *path, struct search_paths search) {
  struct words folders = {0};
  words_split(&folders, search.library_path, ":;");
  char *folder = text_folder(path);
  bool is_on = false;
  LIST_EACH (entry, folders) is_on |= same_file(*entry, folder);
  free(folder);
  words_free(&folders);
  return is_on;
}

// Returns a shell command after which the loader picks the libcuda that fits the kernel module, or NULL.
// Dropping the wrong one's folder is the tidier change, but is enough only if the right one comes next.
static char *change_for(const struct driver *driver, const struct choice *choice,
                        struct search_paths search) {
  struct words copies = {0};
  copies_find("libcuda.so.1", search, NULL, &copies);
  const char *right = NULL;
  bool another_comes_first = false;
  LIST_EACH (copy, copies) {
    if (fits_module(*copy, driver->module_version)) {
      right = *copy;
      break;
    }
    bool is_chosen = choice && same_file(*copy, choice->path);
    if (!is_chosen && is_on_path(*copy, search)) another_comes_first = true;
  }
  char *change = NULL;
  if (choice && !(right && another_comes_first)) change = choice_change(choice, search, NULL);
  if (!change && right) {
    const struct choice none = {0};
    change = choice_change(choice ? choice : &none, search, right);
  }
  words_free(&copies);
  return change;
}

void driver_describe(struct driver *driver, const struct choice *choice, struct search_paths search,
                     const char *visible) {
  struct words models = {0};
  *driver = (struct driver){.module_version = machine_module_version(),
                            .visible = text_copy(visible),
                            .device_trouble = machine_device_trouble(),
                            .gpu_count = machine_count_gpus(&models)};
  if (machine_is_wsl()) driver->flags |= DRIVER_WSL;
  if (machine_is_container()) driver->flags |= DRIVER_CONTAINER;
  if (models.count) driver->gpus = words_listed(&models, 4);
  words_free(&models);
  if (!choice || !fits_module(choice->path, driver->module_version))
    driver->change = change_for(driver, choice, search);
  if (!choice) return;
  driver->path = realpath(choice->path, NULL);
  if (!driver->path) driver->path = text_copy(choice->path);
  driver->reason = choice_reason(choice);
  driver->version = driver_file_version(choice->path);
  driver->release = release_of_driver(driver->version);
  if (driver_file_is_stub(choice->path)) driver->flags |= DRIVER_STUB;
  if (strstr(driver->path, "/compat/") || strstr(driver->path, "/cuda-compat/"))
    driver->flags |= DRIVER_COMPAT;
}

// The driver's file gives the sure answer, but only for its own functions. For NVML's, and for a release that
// is only pretended, the function's release is compared with the driver's. `file` may be NULL.
static bool lacks_function(const struct driver *driver, const struct binary *file, const char *name) {
  bool file_can_tell =
      file && !(driver->flags & DRIVER_PRETENDED) && cuda_symbol_provider(name) == PROVIDER_DRIVER;
  if (file_can_tell) return !binary_exports(file, name, NULL);
  return driver->release && cuda_symbol_release(name) > driver->release;
}

void driver_find_missing(const struct driver *driver, const struct words *wanted, struct words *missing) {
  struct binary *file = NULL;
  if (driver->path && wanted->count) file = binary_open(driver->path, &(struct error){0});
  LIST_EACH (name, *wanted)
    if (lacks_function(driver, file, *name)) words_add(missing, text_copy(*name));
  binary_close(file);
}
