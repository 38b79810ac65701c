// What a recording says of the process's settings and files: see analyse/collect/survey.c.
#include "analyse/model/process.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static const char *kept(struct process *process, const char *text) {
  return *text ? table_text(&process->history->code.texts, text) : NULL;
}

bool startup_learn_surroundings(struct process *process, const struct description *description) {
  struct startup *startup = &process->outcome->startup;
  startup->pretended = (unsigned)description->numbers[0];
  startup->library_path = kept(process, description->strings[0]);
  startup->preload = kept(process, description->strings[1]);
  startup->visible =
      description->numbers[1] ? table_text(&process->history->code.texts, description->strings[2]) : NULL;
  startup->hidden = kept(process, description->strings[3]);
  return true;
}

static char *owned(const char *text) { return *text ? text_copy(text) : NULL; }

bool startup_learn_driver(struct process *process, const struct description *description) {
  struct startup *startup = &process->outcome->startup;
  const char *const *strings = description->strings;
  const uint64_t *numbers = description->numbers;
  *LIST_ADD(startup->drivers) = (struct surveyed_driver){
      table_text(&process->history->code.texts, strings[0]),
      {owned(strings[1]), owned(strings[2]), owned(strings[3]), owned(strings[4]), owned(strings[5]),
       text_copy(startup->visible), owned(strings[6]), owned(strings[7]), (unsigned)numbers[0],
       (unsigned)numbers[1], (unsigned)numbers[2]}};
  return true;
}

bool startup_learn_library(struct process *process, const struct description *description) {
  const char *const *strings = description->strings;
  const uint64_t *numbers = description->numbers;
  bool has_package = *strings[2] && *strings[3] && *strings[4];
  *LIST_ADD(process->outcome->startup.libraries) = (struct surveyed_library){
      {text_copy(strings[0]), owned(strings[1]), has_package ? owned(strings[2]) : NULL,
       has_package ? owned(strings[3]) : NULL, has_package ? owned(strings[4]) : NULL, owned(strings[5]),
       owned(strings[6]), (unsigned)numbers[0], (unsigned)numbers[1]},
      (unsigned)numbers[2]};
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
  free(startup->setbacks.items);
  free(startup->modules.items);
}
