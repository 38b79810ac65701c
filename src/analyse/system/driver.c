#include "analyse/system/driver.h"

#include "analyse/system/copies.h"
#include "analyse/system/machine.h"
#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>
#include <string.h>

// The stub has every function, and calls nothing: it needs not even the C library.
bool driver_file_is_stub(const char *path) {
  char *real = realpath(path, NULL);
  struct binary *binary = binary_open(path, &(struct error){0});
  bool is_stub = (real && strstr(real, "/stubs/")) ||
                 (binary && !binary->needed.count && binary_exports(binary, "cuGraphCreate", NULL));
  binary_close(binary);
  free(real);
  return is_stub;
}

char *driver_file_version(const char *path) {
  char *real = realpath(path, NULL);
  const char *suffix = real ? strstr(text_file_name(real), ".so.") : NULL;
  bool has_version = suffix && strspn(suffix + strlen(".so."), "0123456789") == 3;
  char *version = has_version ? text_copy(suffix + strlen(".so.")) : NULL;
  free(real);
  return version;
}

static bool fits_module(const char *path, const char *module_version) {
  char *version = driver_file_version(path);
  bool fits = version && module_version && !strcmp(version, module_version);
  free(version);
  return fits || (machine_is_wsl() && strstr(path, "/wsl/"));
}

static bool is_on_path(const char *path, struct search search) {
  struct words folders = {0};
  words_split(&folders, search.library_path, ":;");
  char *folder = text_folder(path);
  bool is_on = false;
  LIST_EACH (entry, folders) is_on |= same_file(*entry, folder);
  free(folder);
  words_free(&folders);
  return is_on;
}

// Dropping a folder is the tidier change, but is enough only if the right driver comes next.
static char *change_for(const struct driver *driver, const struct choice *choice, struct search search) {
  struct words copies = {0};
  copies_find("libcuda.so.1", search, NULL, &copies);
  const char *right = NULL;
  bool another_is_in_the_way = false;
  LIST_EACH (copy, copies) {
    if (!right && fits_module(*copy, driver->module_version)) right = *copy;
    another_is_in_the_way |=
        !right && !(choice && same_file(*copy, choice->path)) && is_on_path(*copy, search);
  }
  char *change = choice && !(right && another_is_in_the_way) ? choice_change(choice, search, NULL) : NULL;
  if (!change && right) change = choice_change(choice ? choice : &(struct choice){0}, search, right);
  words_free(&copies);
  return change;
}

void driver_describe(struct driver *driver, const struct choice *choice, struct search search,
                     const char *visible) {
  struct words models = {0};
  *driver = (struct driver){.module_version = machine_module_version(),
                            .visible = text_copy(visible),
                            .device_trouble = machine_device_trouble(),
                            .gpu_count = machine_count_gpus(&models),
                            .flags = (machine_is_wsl() ? DRIVER_WSL : 0) |
                                     (machine_is_container() ? DRIVER_CONTAINER : 0)};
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

void driver_find_missing(const struct driver *driver, const struct words *wanted, struct words *missing) {
  struct binary *file = driver->path && wanted->count ? binary_open(driver->path, &(struct error){0}) : NULL;
  LIST_EACH (name, *wanted) {
    bool is_in_file = file && cuda_symbol_provider(*name) == PROVIDER_DRIVER;
    bool is_newer = driver->release && cuda_symbol_release(*name) > driver->release;
    if (is_in_file && !(driver->flags & DRIVER_PRETENDED) ? !binary_exports(file, *name, NULL) : is_newer)
      words_add(missing, text_copy(*name));
  }
  binary_close(file);
}

void driver_free(struct driver *driver) {
  char *strings[] = {driver->path,           driver->reason,  driver->change,         driver->version,
                     driver->module_version, driver->visible, driver->device_trouble, driver->gpus};
  for (size_t i = 0; i < COUNT_OF(strings); i++) free(strings[i]);
  *driver = (struct driver){0};
}
