// What a recording says of the process's settings and files: see analyse/collect/survey.c.
#include "analyse/model/process.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

bool startup_learn_surroundings(struct process *process, const struct surroundings_description *described) {
  struct startup *startup = &process->outcome->startup;
  startup->pretended = (unsigned)described->pretended_release;
  startup->library_path = process_keep_optional_text(process, described->library_path);
  startup->preload = process_keep_optional_text(process, described->preload);
  // An empty CUDA_VISIBLE_DEVICES hides every GPU, so it differs from none.
  startup->visible =
      described->has_visible_devices ? process_keep_text(process, described->visible_devices) : NULL;
  startup->hidden = process_keep_optional_text(process, described->hidden_symbols);
  return true;
}

static char *copy_unless_empty(const char *text) { return *text ? text_copy(text) : NULL; }

bool startup_learn_driver(struct process *process, const struct driver_description *described) {
  struct startup *startup = &process->outcome->startup;
  struct surveyed_driver *surveyed = LIST_ADD(startup->drivers);
  surveyed->path = process_keep_text(process, described->module_path);
  surveyed->driver = (struct driver){.path = copy_unless_empty(described->path),
                                     .reason = copy_unless_empty(described->reason),
                                     .change = copy_unless_empty(described->change),
                                     .version = copy_unless_empty(described->version),
                                     .module_version = copy_unless_empty(described->module_version),
                                     .visible = text_copy(startup->visible),
                                     .device_trouble = copy_unless_empty(described->device_trouble),
                                     .gpus = copy_unless_empty(described->gpus),
                                     .release = (unsigned)described->release,
                                     .gpu_count = (unsigned)described->gpu_count,
                                     .flags = (unsigned)described->flags};
  return true;
}

bool startup_learn_library(struct process *process, const struct library_description *described) {
  struct surveyed_library *surveyed = LIST_ADD(process->outcome->startup.libraries);
  surveyed->flags = (unsigned)described->flags;
  struct library *library = &surveyed->library;
  *library = (struct library){.path = text_copy(described->path),
                              .version = copy_unless_empty(described->version),
                              .gpu_code = copy_unless_empty(described->gpu_code),
                              .missing = copy_unless_empty(described->missing),
                              .runtime = (unsigned)described->runtime,
                              .ptx_release = (unsigned)described->ptx_release};
  // Those who word a finding expect all three of these, or none.
  if (*described->package && *described->package_version && *described->manager) {
    library->package = text_copy(described->package);
    library->package_version = text_copy(described->package_version);
    library->manager = text_copy(described->manager);
  }
  return true;
}

const struct driver *startup_driver(const struct startup *startup, const struct module *module) {
  LIST_EACH (surveyed, startup->drivers)
    if (module && !strcmp(surveyed->path, module->path)) return &surveyed->driver;
  return startup->drivers.count ? &startup->drivers.items->driver : NULL;
}

const struct library *startup_library(const struct startup *startup, const struct module *module) {
  LIST_EACH (surveyed, startup->libraries)
    if (module && !strcmp(surveyed->library.path, module->path)) return &surveyed->library;
  return NULL;
}

void startup_free(struct startup *startup) {
  LIST_EACH (surveyed, startup->drivers) driver_free(&surveyed->driver);
  LIST_EACH (surveyed, startup->libraries) library_free(&surveyed->library);
  free(startup->drivers.items);
  free(startup->libraries.items);
  free(startup->problems.items);
  free(startup->modules.items);
}
